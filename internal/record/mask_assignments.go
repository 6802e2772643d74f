package record

import "strings"

// assignedSecrets finds the values of NAME=VALUE and NAME: VALUE, as shells, Python, JSON, YAML and HTTP write them.
func assignedSecrets(text string, isSingleValue bool) (secrets []extent) {
	firstBreak := runEnd(text, 0, isURLByte)
	for i := 0; i < len(text); {
		nameEnd := runEnd(text, i, isNameByte)
		name := extent{i, nameEnd}
		i = max(nameEnd, i+1)
		from, separator := valueStart(text, name)
		if separator == 0 {
			continue
		}
		level := secrecyOf(text[name.from:name.to])
		if level == public {
			continue
		}
		end := func(text string) int {
			switch {
			case separator == ':' && isHeaderWithSpaces(text, name, from):
				return headerEnd(text, from)
			case isSingleValue && from <= firstBreak && separator == '=':
				return listItemEnd(text, from, name.from == 0)
			default:
				return valueEnd(text, from)
			}
		}
		if level.hides(unquote(text[from:end(upToJudged(text, from))])) {
			i = end(text)
			secrets = append(secrets, extent{from, i})
		}
	}
	return secrets
}

// upToJudged cuts a text after as much of a value as it takes to judge it, which keeps the work linear.
func upToJudged(text string, from int) string {
	const judgedBytes = 256
	return text[:min(len(text), from+judgedBytes)]
}

// valueStart finds what is assigned to a name. The separator is 0 if nothing is.
func valueStart(text string, name extent) (from int, separator byte) {
	if name.from == name.to {
		return 0, 0
	}
	closesName := func(c byte) bool { return isQuote(c) || c == '\\' || c == ']' }
	closed := runEnd(text, name.to, closesName)
	at := runEnd(text, closed, isBlank)
	if !byteIn(text, at, "=:") {
		return 0, 0
	}
	separator, from = text[at], at+1
	switch rest := text[at:]; {
	case strings.HasPrefix(rest, "::"), strings.HasPrefix(rest, "://"), strings.HasPrefix(rest, "== "):
		return 0, 0
	case separator == ':' && byteIn(text, name.from-1, "/"): // a mount, or a URL's user
		return 0, 0
	case strings.HasPrefix(rest, ": str ="): // Python, with a type
		from = at + len(": str =")
	case strings.HasPrefix(rest, ":="), strings.HasPrefix(rest, "=>"):
		from++
	}
	next := runEnd(text, from, isBlank)
	if separator == '=' && at == name.to && next > from && !byteIn(text, next, `"'\`) {
		return 0, 0 // a shell's empty variable, and then a command
	}
	return skipContinuation(text, next), separator
}

func skipContinuation(text string, at int) int {
	for strings.HasPrefix(text[at:], "\\\n") {
		at = runEnd(text, at+2, isBlank)
	}
	return at
}

// isHeaderWithSpaces is true of the HTTP headers whose secrets have several words.
func isHeaderWithSpaces(text string, name extent, from int) bool {
	header := strings.ToLower(text[name.from:name.to])
	if !strings.HasSuffix(header, "authorization") && !strings.HasSuffix(header, "cookie") {
		return false
	}
	standsAlone := name.from == 0 || isQuote(text[name.from-1])
	return text[name.to] == ':' && !byteIn(text, from, `"'`) && (standsAlone || isBlank(text[from-1]))
}

// headerEnd is the end of the line, or of the quotes around the header.
func headerEnd(text string, from int) int {
	for i := from; i < len(text); i++ {
		if text[i] == '\n' {
			return i
		}
		if isQuote(text[i]) && text[i-1] == '=' {
			i = quotedEnd(text, i) - 1
		} else if isQuote(text[i]) {
			return max(from, runStart(text, i, isBackslash))
		}
	}
	return len(text)
}

// listItemEnd ends a value within one argument: at the next NAME= of a list or a query, or else with the argument.
func listItemEnd(text string, from int, isWholeArgument bool) int {
	if isWholeArgument {
		return len(text)
	}
	for i := from; i < len(text); i++ {
		if startsListItem(text, i) {
			return i
		}
	}
	return len(text)
}

func startsListItem(text string, at int) bool {
	if !byteIn(text, at, ",&;") {
		return false
	}
	end := runEnd(text, at+1, isNameByte)
	return end > at+1 && byteIn(text, end, "=")
}

// valueEnd ends a value within a script, by the rules that shells and other languages share.
func valueEnd(text string, from int) int {
	depth, i := 0, from
	for i < len(text) {
		c := text[i]
		afterSlashes := runEnd(text, i, isBackslash)
		switch {
		case byteIn(text, afterSlashes, `"'`):
			if i > from && depth == 0 && endsValue(text, afterSlashes+1) && !byteIn(text, i-1, `"'`) {
				return i // it closes a quote around the whole assignment
			}
			end := quotedEnd(text, i)
			if depth == 0 && endsValue(text, end) || end == len(text) {
				return end
			}
			if depth == 0 && text[end] == text[afterSlashes] && endsValue(text, end+1) && i == from {
				return end
			}
			i = end
			continue
		case c == '\\':
			i = max(afterSlashes-1, i+1)
		case c == '`':
			i = runEnd(text, i+1, func(c byte) bool { return c != '`' })
		case c == '(' || c == '[' || c == '{':
			depth++
		case depth > 0 && (c == ')' || c == ']' || c == '}'):
			depth--
		case depth == 0 && endsValue(text, i):
			return i
		}
		i++
	}
	return len(text)
}

// endsValue takes a comma or a bracket for a part of a password if more of that follows.
func endsValue(text string, at int) bool {
	switch {
	case at >= len(text), isSpace(text[at]), byteIn(text, at, ";&|"), startsListItem(text, at):
		return true
	case byteIn(text, at, ",)]}"):
		return at+1 == len(text) || !isAlphanumeric(text[at+1])
	default:
		return false
	}
}

func isBackslash(c byte) bool { return c == '\\' }

// quotedEnd is the offset after the quote that matches the one at start, with as many backslashes before it.
// Without one, it is the end of the text.
func quotedEnd(text string, start int) int {
	open := runEnd(text, start, isBackslash)
	quote, slashes := text[open], open-start
	for i := open + 1; i < len(text); i++ {
		if text[i] != quote {
			continue
		}
		before := i - runStart(text, i, isBackslash)
		// Each level of quoting doubles the backslashes, so an escaped backslash adds 2*(slashes+1) of them.
		if before%(2*(slashes+1)) == slashes || quote == '\'' && slashes == 0 && byteIn(text, i+1, "'") {
			return i + 1
		}
	}
	return len(text)
}

func unquote(value string) string { return strings.Trim(value, `\"'`) }
