package ingest

import (
	"iter"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
)

const (
	deepestNesting = 32
	largestValue   = 16 << 20
	maxNodes       = 1 << 20
)

// node is a position in a tree's nodes. A value's members follow it.
type node int32

const none node = -1

type jsonNode struct {
	kind             jsontext.Kind
	key, text, limit int32
	end              node
}

// jsonTree holds one object, with its keys in order and its numbers as they were written.
type jsonTree struct {
	jsonText
	decoder jsontext.Decoder
	nodes   []jsonNode
	bytes   []byte
	// takeElement may take an element of a list near the top, so that a long list is never held whole.
	takeElement func(list []byte, element node) bool
}

func (t *jsonTree) decodeObject() error {
	t.nodes, t.bytes, t.given, t.sizeFrom = t.nodes[:0], t.bytes[:0], 0, 0
	t.decoder.Reset(&t.jsonText, jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
	return t.decodeValue(0)
}

// decodeValue adds a value whose key is in bytes from key on.
func (t *jsonTree) decodeValue(key int) (err error) {
	kind, at, start := t.decoder.PeekKind(), len(t.nodes), int32(len(t.bytes))
	t.nodes = append(t.nodes, jsonNode{kind: kind, key: int32(key), text: start, limit: start})
	switch {
	case t.decoder.StackDepth() > deepestNesting:
		t.refuseNesting()
		return t.err
	case at == maxNodes:
		t.refuse("line %d: a JSON value has more than the limit of %d parts", t.line, maxNodes)
		return t.err
	case kind == '{' || kind == '[':
		err = t.decodeMembers(node(at))
	default:
		err = t.decodeText()
		t.nodes[at].limit = int32(len(t.bytes))
	}
	t.nodes[at].end = node(len(t.nodes))
	return err
}

func (l *log) refuseNesting() {
	l.refuse("line %d: JSON is nested deeper than the limit of %d", l.line, deepestNesting)
}

func (t *jsonTree) decodeText() error {
	value, err := t.decoder.ReadValue()
	if value.Kind() == '"' {
		t.bytes, _ = jsontext.AppendUnquote(t.bytes, value) // it mends invalid UTF-8
	} else if value.Kind() != 'n' {
		t.bytes = append(t.bytes, value...)
	}
	return err
}

func (t *jsonTree) decodeMembers(parent node) error {
	isObject := t.nodes[parent].kind == '{'
	_, err := t.decoder.ReadToken()
	for err == nil && t.decoder.PeekKind() != '}' && t.decoder.PeekKind() != ']' {
		member, key := node(len(t.nodes)), len(t.bytes)
		if isObject {
			err = t.decodeText()
		}
		if err == nil {
			err = t.decodeValue(key)
		}
		if err == nil && !isObject && t.decoder.StackDepth() <= 3 && t.takeElement(t.key(parent), member) {
			t.nodes, t.bytes, t.sizeFrom = t.nodes[:member], t.bytes[:key], t.given-int64(key)
		}
	}
	if err == nil {
		_, err = t.decoder.ReadToken()
	}
	return err
}

func (t *jsonTree) key(n node) []byte { return t.bytes[t.nodes[n].key:t.nodes[n].text] }

func (t *jsonTree) isPlain(n node) bool { return t.nodes[n].kind != '{' && t.nodes[n].kind != '[' }

// text is empty for none, null, objects and arrays.
func (t *jsonTree) text(n node) []byte {
	if n == none {
		return nil
	}
	return trim(t.bytes[t.nodes[n].text:t.nodes[n].limit])
}

func (t *jsonTree) children(parent node) iter.Seq[node] {
	return func(yield func(node) bool) {
		for n := parent + 1; parent != none && n < t.nodes[parent].end && yield(n); {
			n = t.nodes[n].end
		}
	}
}

func (t *jsonTree) child(parent node, key string) node {
	for n := range t.children(parent) {
		if found := t.key(n); len(found) == len(key) && strings.EqualFold(string(found), key) {
			return n
		}
	}
	return none
}
