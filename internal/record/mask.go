package record

import (
	"regexp"
	"strings"
	"sync"
)

const (
	masked          = "***"
	maxCommandBytes = 8 << 10
)

type secretPatterns struct {
	words, assignment, option *regexp.Regexp
	values                    []*regexp.Regexp // each keeps its first group and masks the rest
}

// Compiled on first use, to keep it out of the wrapper's start-up.
var secrets = sync.OnceValue(func() secretPatterns {
	const value = `("[^"]*"|'[^']*'|[^\s"'&;]+)`
	return secretPatterns{
		words:      regexp.MustCompile(`[A-Z]+[a-z]*|[a-z]+`),
		assignment: regexp.MustCompile(`([\w.-]+)["']?(=|:\s*)`),
		option:     regexp.MustCompile(`(?:^|\s)(--?[A-Za-z][\w.-]*)\s+`),
		values: []*regexp.Regexp{
			regexp.MustCompile(`(://[^/\s:@]*:)[^/\s]+(@)`),
			regexp.MustCompile(`(://)[\w-]{20,}(@)`),
			regexp.MustCompile(`(?i)(\b(?:bearer|authorization:\s*(?:basic|token))\s+)` + value + `()`),
			regexp.MustCompile(`(^|[^\w/-])(?:hf_[A-Za-z0-9]{16,}|gh[pousr]_\w{16,}|github_pat_\w+|glpat-[\w-]{16,}|sk-[\w-]{16,}|xox[abprs]-[\w-]+|(?:AKIA|ASIA)[A-Z0-9]{16}|AIza[\w-]{30,}|eyJ[\w-]+\.[\w-]+\.[\w-]*)()`),
		},
	}
})

// MaskCommand returns a command line fit to store: values that look like tokens, keys or passwords
// are replaced, and a very long line is cut.
func MaskCommand(args []string) []string {
	out := make([]string, 0, len(args))
	room := maxCommandBytes
	for i, arg := range args {
		if i > 0 && isSecretOption(args[i-1]) && !strings.HasPrefix(arg, "--") {
			arg = masked
		}
		if name, _, ok := strings.Cut(arg, ":"); ok && (strings.EqualFold(name, "cookie") || i > 0 && (args[i-1] == "-u" || args[i-1] == "--user")) {
			arg = name + ":" + masked
		}
		arg = strings.ToValidUTF8(maskArgument(arg, i > 0 && args[i-1] == "-c"), "\uFFFD")
		if len(arg) >= room {
			return append(out, strings.ToValidUTF8(arg[:room], "")+"…")
		}
		room -= len(arg) + 1
		out = append(out, arg)
	}
	return out
}

func isSecretOption(arg string) bool {
	return strings.HasPrefix(arg, "-") && !strings.ContainsAny(arg, "= ") && isSecretName(arg)
}

// isSecretName goes by whole words, so that --max-tokens and --tokenizer stay readable.
func isSecretName(name string) bool {
	for _, word := range secrets().words.FindAllString(name, -1) {
		word = strings.ToLower(word)
		switch word {
		case "keys", "pw", "pwd", "auth", "authorization", "cookie", "sig", "signature":
			return true
		}
		for _, ending := range []string{"key", "pass", "passwords", "token", "secret", "secrets", "password", "passwd", "passphrase", "credential", "credentials"} {
			if strings.HasSuffix(word, ending) {
				return true
			}
		}
	}
	return false
}

// maskArgument also looks inside the argument, which may be a whole script for sh -c.
func maskArgument(arg string, isScript bool) string {
	patterns := secrets()
	// The whole rest is the value, unless this is a script that starts with an assignment.
	if name, _, ok := strings.Cut(arg, "="); ok && !strings.ContainsAny(name, " \t\n?:") && !isScript && isSecretName(name) {
		return name + "=" + masked
	}
	for _, pattern := range patterns.values {
		arg = pattern.ReplaceAllStringFunc(arg, func(match string) string {
			groups := pattern.FindStringSubmatch(match)
			return groups[1] + masked + groups[len(groups)-1]
		})
	}
	return maskAfter(patterns.option, maskAfter(patterns.assignment, arg))
}

// maskAfter masks the word that follows each match whose first group names a secret.
func maskAfter(pattern *regexp.Regexp, s string) string {
	var out strings.Builder
	for {
		match := pattern.FindStringSubmatchIndex(s)
		if match == nil {
			return out.String() + s
		}
		name, rest := s[match[2]:match[3]], s[match[1]:]
		out.WriteString(s[:match[1]])
		s = rest
		if length := wordLength(rest); length > 0 && isSecretName(name) && !strings.HasPrefix(rest, "--") {
			out.WriteString(masked)
			s = rest[length:]
		}
	}
}

func wordLength(s string) int {
	if s != "" && (s[0] == '"' || s[0] == '\'') {
		if end := strings.IndexByte(s[1:], s[0]); end >= 0 {
			return end + 2
		}
	}
	if end := strings.IndexAny(s, " \t\n"); end >= 0 {
		return end
	}
	return len(s)
}
