package dataset

import "github.com/gpuwrap/gpuwrap/internal/record"

// Stream is some runs' rows of one stream.
type Stream struct {
	*record.Stream
	Parts []Part
}

// Part is a temporary Parquet file whose bytes have been verified.
type Part struct {
	Path string
	// BelowSeq is set if only its rows with a lower seq count.
	BelowSeq *int64
}
