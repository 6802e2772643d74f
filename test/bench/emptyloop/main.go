// Command emptyloop is the least that a sampler in Go can cost:
// it wakes once a second, reads nothing, and writes a line.
package main

import (
	"log"
	"os"
	"time"
)

func main() {
	for range time.Tick(time.Second) {
		if _, err := os.Stdout.WriteString("tick\n"); err != nil {
			log.Fatal(err)
		}
	}
}
