package watch

import (
	"context"
	"io"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"golang.org/x/term"

	"github.com/gpuwrap/gpuwrap/internal/record"
)

const (
	// The other screen, with no cursor and no wrapping; and back.
	enterScreen = "\x1b[?1049h\x1b[?25l\x1b[?7l"
	leaveScreen = "\x1b[?7h\x1b[?25h\x1b[?1049l"
	home        = "\x1b[H"
	clearLine   = "\x1b[2K"
	ctrlC       = 3
)

// showScreen returns the view of the end, or nil if the user quit.
func showScreen(ctx context.Context, views <-chan *view, options Options) (*view, error) {
	keys := make(chan byte)
	if saved, err := term.MakeRaw(int(options.In.Fd())); err == nil {
		defer func() { _ = term.Restore(int(options.In.Fd()), saved) }()
		go readKeys(ctx, options.In, keys)
	}
	resized := make(chan os.Signal, 1)
	signal.Notify(resized, syscall.SIGWINCH)
	defer signal.Stop(resized)
	_, _ = io.WriteString(options.Out, enterScreen+home+"Reading the journals…")
	defer func() { _, _ = io.WriteString(options.Out, leaveScreen) }()

	var v *view
	for {
		select {
		case v = <-views:
			if v.state != record.Running {
				return v, nil
			}
		case <-resized:
		case key := <-keys:
			switch key {
			case ctrlC:
				_ = syscall.Kill(os.Getpid(), syscall.SIGINT) // as the terminal would have, were it not raw
			case 'q', 'Q':
				return nil, nil
			}
		case <-ctx.Done():
			return nil, ctx.Err()
		}
		if v == nil {
			continue
		}
		width, height, err := term.GetSize(int(options.Out.Fd()))
		if err != nil || width == 0 || height == 0 {
			width, height = 80, 24
		}
		lines := draw(v, width, height, os.Getenv("NO_COLOR") == "")
		if _, err := io.WriteString(options.Out, home+clearLine+strings.Join(lines, "\r\n"+clearLine)); err != nil {
			return nil, err
		}
	}
}

func readKeys(ctx context.Context, in io.Reader, keys chan<- byte) {
	for key := make([]byte, 1); ; {
		if _, err := io.ReadFull(in, key); err != nil {
			return
		}
		select {
		case keys <- key[0]:
		case <-ctx.Done():
			return
		}
	}
}
