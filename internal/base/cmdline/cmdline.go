// Package cmdline holds what the commands share in reading their arguments.
package cmdline

import (
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
	"github.com/urfave/cli/v2"

	"github.com/gpuwrap/gpuwrap/internal/base/text"
	"github.com/gpuwrap/gpuwrap/internal/base/version"
)

// UsageError is a mistake in the command line.
type UsageError struct{ error }

// Usagef makes a UsageError.
func Usagef(format string, args ...any) error { return UsageError{fmt.Errorf(format, args...)} }

// Prepare gives an app the behaviour that all our commands have: only main prints errors and exits.
func Prepare(app *cli.App) *cli.App {
	app.Version = version.String()
	app.DisableSliceFlagSeparator = true
	app.ExitErrHandler = func(*cli.Context, error) {}
	app.OnUsageError = onUsageError
	app.Commands = append(app.Commands, completionCommand(), manCommand())
	for _, command := range app.Commands {
		command.OnUsageError, command.HideHelpCommand = onUsageError, true
	}
	cli.VersionPrinter = func(c *cli.Context) { _, _ = fmt.Fprintln(c.App.Writer, c.App.Name, c.App.Version) }
	return app
}

func onUsageError(c *cli.Context, err error, _ bool) error {
	message := strings.NewReplacer("flag -", "flag --", ": -", ": --").Replace(err.Error())
	if name, ok := strings.CutPrefix(message, "flag provided but not defined: --"); ok {
		var known []string
		for _, flag := range c.Command.Flags {
			known = append(known, flag.Names()[0])
		}
		message = "unknown flag --" + name
		if near := Nearest(name, known); near != "" {
			message += "; did you mean --" + near + "?"
		}
	}
	return Usagef("%s (see %s --help)", message, c.Command.HelpName)
}

// Nearest finds a likely misspelling's right form, or "".
func Nearest(word string, known []string) (nearest string) {
	best := min(3, (len(word)+2)/2)
	for _, candidate := range known {
		if distance := levenshtein.ComputeDistance(word, candidate); distance < best {
			best, nearest = distance, candidate
		}
	}
	return nearest
}

// CommandNames lists an app's subcommands.
func CommandNames(app *cli.App) (names []string) {
	for _, command := range app.VisibleCommands() {
		names = append(names, command.Name)
	}
	return names
}

// FlagsFirst reorders arguments as "program subcommand flags -- operands", so that flags work anywhere.
// With no subcommand it changes nothing.
func FlagsFirst(app *cli.App, args []string) []string {
	var command *cli.Command
	var flags, operands []string
	for i := 1; i < len(args); i++ {
		switch arg := args[i]; {
		case arg == "--":
			operands = append(operands, args[i+1:]...)
			i = len(args)
		case isFlag(arg):
			flags = append(flags, arg)
			if takesValue(app, arg) && i+1 < len(args) {
				i++
				flags = append(flags, args[i])
			} else if takesValue(app, arg) && command != nil {
				return slices.Concat(args[:1], []string{command.Name}, flags) // the parser names it
			}
		case command == nil:
			command = app.Command(arg)
			if command == nil {
				return args
			}
		default:
			operands = append(operands, arg)
		}
	}
	if command == nil {
		return args
	}
	return slices.Concat(args[:1], []string{command.Name}, flags, []string{"--"}, operands)
}

// FirstOperand is the first argument that is neither a flag nor a flag's value, or "".
func FirstOperand(app *cli.App, args []string) string {
	for i := 1; i < len(args) && args[i] != "--"; i++ {
		if !isFlag(args[i]) {
			return args[i]
		} else if takesValue(app, args[i]) {
			i++
		}
	}
	return ""
}

func isFlag(arg string) bool {
	name, _, _ := strings.Cut(arg, "=")
	return len(arg) > 1 && arg[0] == '-' && !strings.ContainsAny(name, " \n")
}

func takesValue(app *cli.App, arg string) bool {
	flags := slices.Clone(app.Flags)
	for _, command := range app.Commands {
		flags = append(flags, command.Flags...)
	}
	return slices.ContainsFunc(flags, func(flag cli.Flag) bool {
		described, ok := flag.(cli.DocGenerationFlag)
		return ok && described.TakesValue() && slices.Contains(flag.Names(), strings.TrimLeft(arg, "-"))
	})
}

// Tell prints a message on stderr, in a form that cannot drive the terminal.
func Tell(program, message string) {
	_, _ = io.WriteString(os.Stderr, program+": "+text.PrintableLines(message)+"\n")
}
