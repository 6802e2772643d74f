// Command bare is the least that a Go wrapper could do: it runs its arguments.
package main

import (
	"os"
	"os/exec"
)

func main() {
	if exec.Command(os.Args[1], os.Args[2:]...).Run() != nil {
		os.Exit(1)
	}
}
