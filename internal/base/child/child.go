// Package child runs this program again, to take the hangs and crashes of a library.
package child

import (
	"io"
	"os"
	"os/exec"
)

// Start passes a name and one argument. The child answers on descriptor 3, since the library may print to stdout.
func Start(name, argument string) (command *exec.Cmd, stdin io.WriteCloser, answers *os.File, err error) {
	answers, to, err := os.Pipe()
	if err != nil {
		return nil, nil, nil, err
	}
	command = &exec.Cmd{Path: "/proc/self/exe", Args: []string{name, argument}, ExtraFiles: []*os.File{to}}
	stdin, err = command.StdinPipe()
	if err == nil {
		err = command.Start()
	}
	_ = to.Close()
	if err != nil {
		_ = answers.Close()
	}
	return command, stdin, answers, err
}
