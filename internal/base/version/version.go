// Package version says which build this is.
package version

import (
	"runtime/debug"
	"strings"
)

// The Makefile sets these with -ldflags.
var release, built string

// String is the release, or what the Go toolchain knows of this build.
func String() string {
	if release != "" {
		return release
	}
	if info, ok := debug.ReadBuildInfo(); ok && strings.HasPrefix(info.Main.Version, "v") {
		return info.Main.Version
	}
	return "devel"
}

// Built is the date of the build's source, or "unknown".
func Built() string {
	if built == "" {
		return "unknown"
	}
	return built
}
