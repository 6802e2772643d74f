package decompress

import (
	"bytes"
	"errors"
	"io"
	"testing"

	"github.com/klauspost/compress/zstd"
)

func TestExpansionHasALimit(t *testing.T) {
	encoder, _ := zstd.NewWriter(nil)
	frame := encoder.EncodeAll(bytes.Repeat([]byte("x"), 1<<20), nil)
	for mebibytes, want := range map[int]error{100: nil, 8192: ErrTooLarge} {
		in, err := Reader(bytes.NewReader(bytes.Repeat(frame, mebibytes)))
		if err != nil {
			t.Fatal(err)
		}
		size, err := io.Copy(io.Discard, in)
		if !errors.Is(err, want) || size < 100<<20 || size > 130<<20 {
			t.Errorf("%d MiB: read %d bytes, and %v", mebibytes, size, err)
		}
	}
}
