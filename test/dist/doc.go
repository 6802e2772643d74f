// Package dist tests the tarballs that make dist packs. Run it with make test-dist.
package dist
