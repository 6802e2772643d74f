package ingest

import (
	"bufio"
	"bytes"
	"errors"
	"io"
)

// jsonText hands a log to the JSON decoder in parts that end at a line end or a brace. So the decoder never reads
// past an object, and what follows may be a job's output, or the next object after one that was cut short.
type jsonText struct {
	*log
	unsplit    []byte
	part       []byte
	at, column int  // in the part, and of the part in its line
	inLine     bool // the part has no line end
	given      int64
	sizeFrom   int64  // where the value that is being held began
	opening    []byte // how the current object's line began, up to its first colon
}

// more reports whether the part has text left, after moving to the next if need be.
func (t *jsonText) more() bool {
	if t.err != nil || t.at < len(t.part) {
		return t.err == nil
	}
	if len(t.unsplit) == 0 && !t.unended {
		var err error
		t.unsplit, err = t.in.ReadSlice('}')
		if err != nil && !errors.Is(err, bufio.ErrBufferFull) {
			t.unended = true
			t.stopAt(err)
		}
		respell(t.unsplit)
	}
	if len(t.unsplit) == 0 || t.err != nil {
		return false
	}
	t.column += len(t.part)
	if !t.inLine {
		t.line, t.column = t.line+1, 0
	}
	end := bytes.IndexByte(t.unsplit, '\n') + 1
	t.inLine = end == 0
	if t.inLine {
		end = len(t.unsplit)
	}
	t.part, t.unsplit, t.at = t.unsplit[:end], t.unsplit[end:], 0
	return true
}

func (t *jsonText) Read(p []byte) (int, error) {
	if t.given-t.sizeFrom > largestValue {
		t.refuse("line %d: a JSON value is larger than the limit of 16 MiB", t.line)
	}
	if !t.more() {
		return 0, io.EOF
	}
	if t.given > 0 && t.column+t.at == 0 && len(t.opening) > 0 && bytes.HasPrefix(t.part, t.opening) {
		return 0, io.EOF // the next object, which is no member of this one
	}
	n := copy(p, t.part[t.at:])
	t.at, t.given = t.at+n, t.given+int64(n)
	return n, nil
}

func (t *jsonText) skipRestOfLine() {
	for t.at = len(t.part); t.inLine && t.more(); {
		t.at = len(t.part)
	}
}

// otherWords are not JSON, though Python writes the first three. An empty array, like null, is no reading.
var otherWords = [][2][]byte{
	{[]byte("NaN"), []byte("[ ]")}, {[]byte("-Infinity"), []byte("null     ")},
	{[]byte("Infinity"), []byte("null    ")},
	{[]byte("NULL"), []byte("null")}, {[]byte("TRUE"), []byte("true")}, {[]byte("FALSE"), []byte("false")},
}

// respell replaces them where they stand as values.
func respell(text []byte) {
	for _, word := range otherWords {
		for rest := text; ; {
			before, after, found := bytes.Cut(rest, word[0])
			if !found {
				break
			}
			lead := bytes.TrimRight(before, " \t\n")
			isValue := bytes.HasSuffix(lead, []byte(`":`)) || bytes.HasSuffix(lead, []byte(",")) ||
				bytes.HasSuffix(lead, []byte("["))
			if isValue && len(after) > 0 && bytes.IndexByte([]byte(",]}\n"), after[0]) >= 0 {
				copy(rest[len(before):], word[1])
			}
			rest = after
		}
	}
}
