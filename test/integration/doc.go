// Package integration tests the built commands on real schedulers and other programs.
// Run it with make test-integration.
package integration
