package record

import (
	"path"
	"slices"
	"strings"
)

// maxQuoteDepth bounds the search in scripts that are quoted within scripts.
const maxQuoteDepth = 6

var (
	// scriptRunners take a script with no option before it.
	scriptRunners = setOf("ssh pdsh clush eval watch tmux screen parallel")
	// launchers, as the second word of an argument, show that the first only sets a variable for them.
	launchers     = setOf("python python3 torchrun deepspeed accelerate srun mpirun bash sh")
	scriptOptions = setOf("--wrap --command --cmd --script --entrypoint --run --exec --split-string")
)

// isScript reports whether an argument is a whole command line, and not one value.
func isScript(args []string, i int) bool {
	if !strings.ContainsAny(args[i], " \t\n;&|") {
		return false
	}
	if option, _, _ := strings.Cut(args[i], "="); scriptOptions[option] {
		return true
	}
	if i == 0 || scriptOptions[args[i-1]] {
		return true
	}
	if words := strings.Fields(args[i]); len(words) > 1 && launchers[path.Base(words[1])] {
		return true
	}
	// Other options may stand between a shell's -c and its script.
	for j := i - 1; j > 0 && (strings.HasPrefix(args[j], "-") || strings.EqualFold(args[j-1], "-o")); j-- {
		if isCommandOption(args[j]) {
			return true
		}
	}
	for _, arg := range slices.Backward(args[:i]) {
		if scriptRunners[path.Base(arg)] {
			return true
		}
		if arg == "env" {
			return false
		}
	}
	return false
}

// isCommandOption is true of -c, alone or among other letters as in -lc.
func isCommandOption(arg string) bool {
	const maxLetters = 6
	isLetters := strings.HasPrefix(arg, "-") && runEnd(arg, 1, isLower) == len(arg)
	return isLetters && len(arg) <= 1+maxLetters && strings.Contains(arg, "c")
}

// word is an argument, or an operator of the shell.
type word struct {
	text   string // without the quotes around it
	extent        // in the script, with them
}

// secretsInScript applies the rules for arguments to the words of a script, and to the scripts quoted in it.
func secretsInScript(script string, depth int) (secrets []extent) {
	words, quoted := splitScript(script)
	hidden, done := secretWords(words), 0
	for i, w := range words {
		from, isSecret := hidden[i]
		if !isSecret || w.to <= done {
			continue
		}
		secret := w.extent
		if from > 0 {
			from += w.from + strings.Index(script[w.from:w.to], w.text)
			secret = extent{from, secretEndWithin(script, w, from)}
		} else if byteIn(script, w.from, `\$`) { // an escaped quote, or a command's output, may hold several words
			secret.to = max(w.to, valueEnd(script, w.from))
		}
		secrets, done = append(secrets, secret), secret.to
	}
	if depth == maxQuoteDepth {
		return secrets
	}
	for _, inner := range quoted {
		for _, secret := range secretsInScript(script[inner.from:inner.to], depth+1) {
			secrets = append(secrets, extent{inner.from + secret.from, inner.from + secret.to})
		}
	}
	return secrets
}

// secretEndWithin leaves a word's closing quote if the opening one is before the secret.
func secretEndWithin(script string, w word, from int) int {
	if isQuote(script[w.from]) && script[w.to-1] == script[w.from] {
		return max(from, w.to-1)
	}
	return w.to
}

// splitScript returns a script's words, and the insides of its quotes.
// The brackets and commas of a call or a list part words too, so ["wandb", "login", "KEY"] reads as a command.
func splitScript(script string) (words []word, quoted []extent) {
	for i := 0; i < len(script); {
		start := i
		switch {
		case strings.HasPrefix(script[i:], "\\\n"):
			i += 2
			continue
		case partsWords(script, i):
			i++
			continue
		case isOperatorByte(script[i]):
			i = runEnd(script, i, func(c byte) bool { return c == script[start] })
		default:
			i, quoted = wordEnd(script, i, quoted)
		}
		words = append(words, word{unquote(script[start:i]), extent{start, i}})
	}
	return words, quoted
}

func wordEnd(script string, i int, quoted []extent) (int, []extent) {
	for i < len(script) && !partsWords(script, i) && !isOperatorByte(script[i]) {
		switch {
		case script[i] == '\\':
			i += 2
		case isQuote(script[i]):
			end := quotedEnd(script, i)
			if end == i+1 || script[end-1] != script[i] { // an apostrophe
				i++
				continue
			}
			quoted = append(quoted, extent{i + 1, end - 1})
			i = end
		default:
			i++
		}
	}
	return min(i, len(script)), quoted
}

func partsWords(script string, at int) bool {
	switch script[at] {
	case ' ', '\t', '\r':
		return true
	case '(':
		return at == 0 || byteIn(script, at-1, " \t\n$=") || byteIn(script, at+1, `"'[\`)
	case ')':
		return endsValue(script, at)
	case '[', ']', ',':
		return byteIn(script, at-1, `"'`) || byteIn(script, at+1, `"'\`)
	default:
		return false
	}
}

func isOperatorByte(c byte) bool { return strings.IndexByte(";&|<>\n", c) >= 0 }
