# Installs the Slurm hooks beside a site's own. It overwrites neither those nor an existing gpuwrap.conf.
BINDIR ?= /usr/local/bin
PROLOG_DIR ?= /etc/slurm/prolog.d
EPILOG_DIR ?= /etc/slurm/epilog.d
CONFIG ?= /etc/gpuwrap/gpuwrap.conf
HOOK_USER ?= gpuwrap
HOOK_GROUP ?= $(HOOK_USER)

FILL = sed -e 's|@BINDIR@|$(BINDIR)|g; s|@SITE_DIR@|$(SITE_DIR)|; s|@HOOK_USER@|$(HOOK_USER)|; s|@HOOK_GROUP@|$(HOOK_GROUP)|'

install:
	@grep -qs '^ *site_dir' '$(DESTDIR)$(CONFIG)' || { [ -n '$(SITE_DIR)' ] && [ ! -e '$(DESTDIR)$(CONFIG)' ]; } || \
		{ echo 'Name the site store: make install SITE_DIR=/shared/gpuwrap, or add site_dir to $(CONFIG) if that exists.' >&2; exit 1; }
	$(FILL) -e 's|@STAGE@|prolog|g' hook.sh | install -D -m 755 /dev/stdin '$(DESTDIR)$(PROLOG_DIR)/50-gpuwrap-prolog'
	$(FILL) -e 's|@STAGE@|epilog|g' hook.sh | install -D -m 755 /dev/stdin '$(DESTDIR)$(EPILOG_DIR)/50-gpuwrap-epilog'
	[ -e '$(DESTDIR)$(CONFIG)' ] || $(FILL) gpuwrap.conf | install -D -m 644 /dev/stdin '$(DESTDIR)$(CONFIG)'
	@printf '\nslurm.conf needs:\n  Prolog=$(PROLOG_DIR)/*\n  Epilog=$(EPILOG_DIR)/*\n  PrologFlags=Alloc\n'

uninstall:
	rm -f '$(DESTDIR)$(PROLOG_DIR)/50-gpuwrap-prolog' '$(DESTDIR)$(EPILOG_DIR)/50-gpuwrap-epilog'

.PHONY: install uninstall
