package harness

// Busybox makes a root file system in the lab's directory, with a shell and the usual tools but no libraries.
func (l *Lab) Busybox(name string) string {
	l.T.Helper()
	l.Run("sh", "-ec", `mkdir -p "$0" && cd "$0" && mkdir -p bin dev etc home proc root sys tmp usr/local/bin var/tmp
		cp "$1" bin/busybox
		for tool in cat cp env id ln ls mkdir rm sh sleep test true; do ln -s busybox "bin/$tool"; done
		echo root:x:0:0::/root:/bin/sh > etc/passwd
		echo root:x:0: > etc/group`, name, Tool(l.T, "", "busybox"))
	return l.Path(name)
}
