package agent

import (
	"context"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/transfer/otlp"
)

// sendOTLP runs beside the loop and reads only what that has published, so no receiver can hold up a recording.
func (a *agent) sendOTLP(ctx context.Context) {
	a.Log.Info("sending metrics by OTLP", "endpoint", a.OTLP.Endpoint())
	if a.OTLP.Exposed() {
		a.Log.Warn("the OTLP headers cross the network unencrypted; use https:// unless the network is your own")
	}
	collect := func() []otlp.Point { return a.published.Load().Points(time.Now()) }
	a.OTLP.Run(ctx, collect, func(err error) {
		before := a.receiver.Load()
		if err != nil && before != nil && before.Err != nil && before.Err.Error() != err.Error() {
			a.Log.Warn("the OTLP receiver still fails", "error", err)
		}
		a.receiver.Store(a.noted(before, "the OTLP receiver", err))
	})
}
