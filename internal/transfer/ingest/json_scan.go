package ingest

import (
	"encoding/json"
	"iter"
	"strings"
)

const (
	deepestNesting = 32
	largestValue   = 16 << 20
	maxNodes       = 1 << 20
)

// node is a position in a scanner's nodes. A value's members follow it.
type node int32

const none node = -1

type jsonNode struct {
	kind             byte // {, [, or " for any other value
	key, text, limit int32
	end              node
}

// jsonScanner reads one value at a time from a log. The standard decoder cannot go on after a value that a kill
// cut short, nor pass over a job's output between two values.
type jsonScanner struct {
	*log
	window []byte // what is buffered and not yet read
	taken  int    // the window's size when it was new
	nodes  []jsonNode
	bytes  []byte
	// emit takes each element of a top-level array or of Prometheus' result, which are never held whole.
	emit func(node)
}

// peek gives 0 at the end.
func (s *jsonScanner) peek() byte {
	if len(s.window) == 0 && !s.refill() {
		return 0
	}
	return s.window[0]
}

func (s *jsonScanner) refill() bool {
	_, _ = s.in.Discard(s.taken)
	s.taken = 0
	if len(s.bytes) > largestValue {
		s.refuse("line %d: a JSON value is larger than the limit of 16 MiB", s.line)
	}
	if s.unended || s.err != nil {
		return false
	}
	if _, err := s.in.Peek(1); err != nil {
		s.unended = true
		s.stopAt(err)
		return false
	}
	s.window, _ = s.in.Peek(s.in.Buffered())
	s.taken = len(s.window)
	return true
}

// next passes over white space, and gives what follows it.
func (s *jsonScanner) next() byte {
	for len(s.window) > 0 || s.refill() {
		for i, c := range s.window {
			if c > ' ' && c != 0xc2 && c != 0xa0 { // nor a no-break space
				s.window = s.window[i:]
				return c
			} else if c == '\n' {
				s.line++
			}
		}
		s.window = nil
	}
	return 0
}

// copyUntil appends to bytes up to a byte that stops has.
func (s *jsonScanner) copyUntil(stops *[256]bool) {
	for len(s.window) > 0 || s.refill() {
		for i, c := range s.window {
			if stops[c] {
				s.bytes, s.window = append(s.bytes, s.window[:i]...), s.window[i:]
				return
			}
		}
		s.bytes, s.window = append(s.bytes, s.window...), nil
	}
}

func setOf(members string) *[256]bool {
	var set [256]bool
	for _, c := range []byte(members) {
		set[c] = true
	}
	return &set
}

var endsString, endsWord, endsLine = setOf("\"\\\n"), setOf(",:[]{}\" \t\n"), setOf("\n")

func (s *jsonScanner) scanString() bool {
	start, escaped := len(s.bytes), false
	for s.window = s.window[1:]; ; {
		s.copyUntil(endsString)
		if s.peek() != '\\' {
			break
		}
		s.window = s.window[1:]
		if s.peek() == 0 {
			return false
		}
		s.bytes, s.window, escaped = append(s.bytes, '\\', s.window[0]), s.window[1:], true
	}
	if s.peek() != '"' {
		return false
	}
	s.window = s.window[1:]
	var plain string
	if escaped && json.Unmarshal([]byte(`"`+string(s.bytes[start:])+`"`), &plain) == nil {
		s.bytes = append(s.bytes[:start], plain...)
	}
	return true
}

// scan reads a value whose key is in bytes from key on.
func (s *jsonScanner) scan(key, depth int) bool {
	if depth > deepestNesting {
		s.refuse("line %d: JSON is nested deeper than the limit of %d", s.line, deepestNesting)
	} else if len(s.nodes) == maxNodes {
		s.refuse("line %d: a JSON value has more than the limit of %d parts", s.line, maxNodes)
	}
	at, start, ok := len(s.nodes), len(s.bytes), s.err == nil
	s.nodes = append(s.nodes, jsonNode{kind: '"', key: int32(key), text: int32(start), limit: int32(start)})
	switch c := s.next(); {
	case !ok:
	case c == '{' || c == '[':
		s.nodes[at].kind = c
		ok = s.scanMembers(c, depth,
			c == '[' && (depth == 0 || depth <= 2 && strings.EqualFold(string(s.bytes[key:]), "result")))
	case c == '"':
		ok = s.scanString()
		s.nodes[at].limit = int32(len(s.bytes))
	default:
		s.copyUntil(endsWord)
		ok = len(s.bytes) > start
		if string(s.bytes[start:]) != "null" {
			s.nodes[at].limit = int32(len(s.bytes))
		}
	}
	s.nodes[at].end = node(len(s.nodes))
	return ok
}

func (s *jsonScanner) scanMembers(opening byte, depth int, streamed bool) bool {
	closing := opening + 2 // in ASCII, for both kinds
	for s.window = s.window[1:]; s.next() != closing; {
		member, key := node(len(s.nodes)), len(s.bytes)
		if opening == '{' {
			if s.peek() != '"' || !s.scanString() || s.next() != ':' {
				return false
			}
			s.window = s.window[1:]
		}
		if !s.scan(key, depth+1) {
			return false
		}
		if streamed {
			s.emit(member)
			s.nodes, s.bytes = s.nodes[:member], s.bytes[:key]
		}
		if c := s.next(); c == ',' {
			s.window = s.window[1:]
		} else if c != closing {
			return false
		}
	}
	s.window = s.window[1:]
	return true
}

func (s *jsonScanner) key(n node) []byte { return s.bytes[s.nodes[n].key:s.nodes[n].text] }

// text is empty for none, null, objects and arrays.
func (s *jsonScanner) text(n node) []byte {
	if n == none {
		return nil
	}
	return trim(s.bytes[s.nodes[n].text:s.nodes[n].limit])
}

func (s *jsonScanner) children(parent node) iter.Seq[node] {
	return func(yield func(node) bool) {
		for n := parent + 1; parent != none && n < s.nodes[parent].end && yield(n); {
			n = s.nodes[n].end
		}
	}
}

func (s *jsonScanner) child(parent node, key string) node {
	for n := range s.children(parent) {
		if found := s.key(n); len(found) == len(key) && strings.EqualFold(string(found), key) {
			return n
		}
	}
	return none
}
