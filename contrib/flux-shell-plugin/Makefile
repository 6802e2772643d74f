# Builds the plugin against the Flux on PATH, and installs it where every job's shell finds it.
#   make install [DEFAULT=gpu|all] [BINDIR=/where/gpuwrap/is] [RCDIR=...] [DESTDIR=...]
FLUX_PREFIX := $(shell flux=$$(command -v flux) && dirname "$$(dirname "$$(realpath "$$flux")")")
FLUX_CONFIG := PKG_CONFIG_PATH='$(PKG_CONFIG_PATH):$(FLUX_PREFIX)/lib/pkgconfig:$(FLUX_PREFIX)/lib64/pkgconfig' pkg-config flux-core
RCDIR ?= $(shell flux config builtin shell_initrc | sed 's,[^/]*$$,lua.d,')
CFLAGS ?= -O2 -Wall -Wextra -Wno-unused-parameter
# It sorts before gpuwrap.lua, so Flux reads it first.
SITE_FILE = $(DESTDIR)$(RCDIR)/00-gpuwrap-site.lua

gpuwrap.so: gpuwrap.c
	@$(FLUX_CONFIG) || { echo "Flux's headers were not found. Put flux on PATH, or set PKG_CONFIG_PATH to where flux-core.pc is." >&2; exit 1; }
	$(CC) $(CFLAGS) -shared -fPIC -o $@ $< $$($(FLUX_CONFIG) --cflags --libs)

install: gpuwrap.so
	$(if $(RCDIR),,$(error flux is not on PATH, so say where its shell's lua.d is: RCDIR=/etc/flux/shell/lua.d))
	$(if $(filter-out gpu all,$(DEFAULT)),$(error DEFAULT is gpu, for jobs with GPUs, or all))
	install -D -m 644 -t '$(DESTDIR)$(RCDIR)' gpuwrap.so gpuwrap.lua
ifneq ($(DEFAULT)$(BINDIR),)
	echo 'gpuwrap_site = { $(if $(DEFAULT),default = "$(DEFAULT)";) $(if $(BINDIR),bindir = [[$(BINDIR)]];) }' | install -m 644 /dev/stdin '$(SITE_FILE)'
endif

uninstall:
	rm -f '$(DESTDIR)$(RCDIR)/gpuwrap.lua' '$(DESTDIR)$(RCDIR)/gpuwrap.so' '$(SITE_FILE)'

clean:
	rm -f gpuwrap.so

.PHONY: install uninstall clean
