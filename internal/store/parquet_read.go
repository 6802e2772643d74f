package store

import (
	"encoding/json"
	"errors"
	"io"

	"github.com/gpuwrap/gpuwrap/internal/parquetscan"
	"github.com/gpuwrap/gpuwrap/internal/record"
)

// readFooter reads what a sealed file says about itself, and none of its rows.
func readFooter(in io.ReaderAt, size int64) (*Footer, error) {
	file, err := parquetscan.Open(in, size)
	if err != nil {
		return nil, errors.New("it is cut short, or is not Parquet")
	}
	encoded := file.KeyValue(footerKey)
	if encoded == nil {
		return nil, errors.New("it is Parquet, but not a gpuwrap recording")
	}
	return decodeFooter(encoded)
}

func decodeFooter(encoded []byte) (*Footer, error) {
	// A newer footer may fail to decode, but its version is still filled in.
	var footer Footer
	err := json.Unmarshal(encoded, &footer)
	switch {
	case footer.FormatVersion > record.FormatVersion:
		return nil, newerFormat(footer.FormatVersion)
	case err != nil || footer.RecordingID == "" || len(footer.Totals.GPUs) > len(footer.GPUs):
		return nil, errors.New("its footer is damaged")
	}
	return &footer, nil
}
