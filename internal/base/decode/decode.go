// Package decode turns the bytes of users' files into text.
package decode

import (
	"io"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Text gives UTF-8. It reads UTF-16 by its byte-order mark, drops a mark, and leaves other bytes as they are.
func Text(in io.Reader) io.Reader {
	return transform.NewReader(in, unicode.BOMOverride(transform.Nop))
}
