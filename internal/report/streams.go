package report

import (
	"github.com/gpuwrap/gpuwrap/internal/analysis/dataset"
	"github.com/gpuwrap/gpuwrap/internal/analysis/query"
	"github.com/gpuwrap/gpuwrap/internal/analysis/runs"
	"github.com/gpuwrap/gpuwrap/internal/record"
)

// UseStream lets SQL read the selected runs' rows of a stream, as internal.NAME. Only this copies them.
func (r *Reader) UseStream(stream *record.Stream) error {
	if r.streams[stream] {
		return nil
	}
	rows, err := runs.StageStream(r.ctx, r.selected, stream, r.scratch)
	if err != nil {
		return err
	}
	r.streams[stream] = true
	return r.LoadStream(rows)
}

// UseStreamViews makes every stream's view for users. Those that are not wanted serve only to be listed.
func (r *Reader) UseStreamViews(wanted func(*record.Stream) bool) (err error) {
	for _, stream := range record.Streams {
		if wanted(stream) || r.streams[stream] {
			err = r.UseStream(stream)
		} else {
			err = r.LoadStream(dataset.Stream{Stream: stream})
		}
		if err != nil {
			return err
		}
	}
	return r.CreateStreamViews(record.Streams)
}

func (r *Reader) hosts() (map[query.Part]query.Host, error) {
	if err := r.sumHosts(true); err != nil {
		return nil, err
	}
	return r.Hosts()
}

func (r *Reader) sumHosts(inSamples bool) error {
	if err := r.UseStream(record.HostStream); err != nil {
		return err
	}
	return r.SumHosts(inSamples)
}
