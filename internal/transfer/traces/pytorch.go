package traces

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/gpuwrap/gpuwrap/internal/base/decompress"
	"github.com/gpuwrap/gpuwrap/internal/record"
	"github.com/gpuwrap/gpuwrap/internal/sampler/kernels"
)

// maxValueBytes bounds what the decoder holds at once.
const maxValueBytes = 32 << 20

var (
	lenient = json.JoinOptions(jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
	// copyPrefixes has the categories of GPU work, and how the name of such a copy begins. PyTorch before 1.12 has
	// the last two, and writes them with capitals.
	copyPrefixes = map[string]string{
		"kernel": "", "gpu_memcpy": "Memcpy", "gpu_memset": "Memset", "memcpy": "Memcpy", "memset": "Memset",
	}
	// categoryEnds let most events go undecoded, since they are of the CPU.
	categoryEnds = [][]byte{[]byte(`ernel"`), []byte(`emcpy"`), []byte(`emset"`), []byte(`untime"`), []byte(`_driver"`)}
	// callCategories are those of the calls that launch GPU work, on AMD too.
	callCategories = []string{"cuda_runtime", "cuda_driver", "runtime"}
)

// event is in Chrome's trace format. Its times are in microseconds. Tools that rewrite traces may quote numbers.
type event struct {
	Phase    string         `json:"ph"`
	Category string         `json:"cat"`
	Name     string         `json:"name"`
	PID      jsontext.Value `json:"pid"`
	Start    jsontext.Value `json:"ts"`
	Length   jsontext.Value `json:"dur"`
	Args     struct {
		Device jsontext.Value `json:"device"`
		Launch jsontext.Value `json:"correlation"`
	} `json:"args"`
}

// readerFunc is a function as an io.Reader.
type readerFunc func([]byte) (int, error)

func (read readerFunc) Read(p []byte) (int, error) { return read(p) }

func (t *trace) readPyTorch(ctx context.Context, file io.Reader, done *atomic.Int64) error {
	t.format = "PyTorch profiler"
	in, err := plainText(readerFunc(func(p []byte) (int, error) {
		n, err := file.Read(p)
		done.Add(int64(n))
		return n, err
	}))
	if err != nil {
		return explain(err)
	}
	var decoder *jsontext.Decoder
	var given int64
	decoder = jsontext.NewDecoder(readerFunc(func(p []byte) (int, error) {
		if given-decoder.InputOffset() > maxValueBytes {
			return 0, errors.New("one of its values is longer than the limit of 32 MiB")
		}
		if err := ctx.Err(); err != nil {
			return 0, err
		}
		n, err := in.Read(p)
		given += int64(n)
		return n, err
	}), lenient)

	if decoder.PeekKind() == '[' {
		err = t.readEvents(decoder)
	} else {
		err = t.readObject(decoder)
	}
	if err != nil {
		return explain(err)
	}
	// Reading on also checks a compressed file's checksum.
	_, err = decoder.ReadToken()
	if err == nil {
		return errors.New("more follows the end of the trace; keep each trace in a file of its own")
	} else if errors.Is(err, io.EOF) {
		return nil
	}
	return explain(err)
}

func explain(err error) error {
	if errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, io.EOF) {
		return errors.New("the file is cut short. Copy it again, or profile again and let the profiler finish writing")
	}
	if errors.Is(err, decompress.ErrTooLarge) {
		return fmt.Errorf("it expands past the limit of %d times its size; unpack it first", highestRatio)
	}
	if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		return fmt.Errorf("it is not valid JSON at byte %d: %w", syntax.ByteOffset, syntax.Err)
	}
	return err
}

func (t *trace) readObject(decoder *jsontext.Decoder) error {
	opening, err := decoder.ReadToken()
	if err != nil {
		return err
	} else if opening.Kind() != '{' {
		return errForeign
	}
	hasEvents := false
	for decoder.PeekKind() != '}' {
		key, err := decoder.ReadToken()
		if err != nil {
			return err
		}
		hasEvents = hasEvents || key.String() == "traceEvents"
		if err := t.readMember(decoder, key.String()); err != nil {
			return err
		}
	}
	if !hasEvents {
		return errForeign
	}
	_, err = decoder.ReadToken()
	return err
}

func (t *trace) readMember(decoder *jsontext.Decoder, key string) error {
	if key == "traceEvents" {
		return t.readEvents(decoder)
	} else if !slices.Contains([]string{"baseTimeNanoseconds", "host_name", "distributedInfo"}, key) {
		return decoder.SkipValue()
	}
	value, err := decoder.ReadValue()
	if err != nil {
		return err
	}
	switch key {
	case "baseTimeNanoseconds":
		t.base = scaled(value, 0)
	case "host_name":
		_ = json.Unmarshal(value, &t.node, lenient)
	default:
		var info struct {
			Rank      jsontext.Value `json:"rank"`
			WorldSize jsontext.Value `json:"world_size"`
		}
		_ = json.Unmarshal(value, &info, lenient)
		t.rank, t.worldSize = smallNumber(info.Rank), max(0, smallNumber(info.WorldSize))
	}
	return nil
}

func (t *trace) readEvents(decoder *jsontext.Decoder) error {
	opening, err := decoder.ReadToken()
	if err != nil {
		return err
	} else if opening.Kind() != '[' {
		return errForeign
	}
	for decoder.PeekKind() != ']' {
		value, err := decoder.ReadValue()
		if err != nil {
			return err
		}
		if !slices.ContainsFunc(categoryEnds, func(end []byte) bool { return bytes.Contains(value, end) }) {
			continue
		}
		if err := t.addEvent(value); err != nil {
			return fmt.Errorf("the event that ends at byte %d: %w", decoder.InputOffset(), err)
		}
	}
	_, err = decoder.ReadToken()
	return err
}

func (t *trace) addEvent(value jsontext.Value) error {
	var e event
	err := json.Unmarshal(value, &e, lenient)
	category, launch := strings.ToLower(e.Category), scaled(e.Args.Launch, 0)
	if launch == unknown || launch > math.MaxUint32 {
		launch = 0
	}
	if launch > 0 && slices.Contains(callCategories, category) {
		t.firstCall = min(t.firstCall, uint32(launch))
	}
	prefix, onGPU := copyPrefixes[category]
	if !onGPU || e.Phase != "X" && e.Phase != "" {
		return nil
	} else if err != nil {
		return errors.New("it is a kernel, but its name or args are not as PyTorch writes them")
	}
	if prefix != "" && kernels.Classify(e.Name) != record.ClassCopy {
		e.Name = prefix + " " + e.Name
	}
	device := smallNumber(e.Args.Device)
	if device == unknown {
		device = smallNumber(e.PID)
	}
	start, length := scaled(e.Start, 3), scaled(e.Length, 3)
	return t.add(0, device, e.Name, start, start+length, uint32(launch))
}

// scaled is a number times 10^decimals, or unknown if it is negative, absent or far too large.
// A float64 would round microseconds since 1970 to quarters.
func scaled(value jsontext.Value, decimals int) int64 {
	number := string(bytes.Trim(value, `"`))
	approximate, err := strconv.ParseFloat(number, 64)
	approximate *= math.Pow10(decimals)
	if err != nil || math.IsNaN(approximate) || approximate < 0 || approximate > year2100 {
		return unknown
	}
	whole, fraction, _ := strings.Cut(number, ".")
	exact, err := strconv.ParseInt(whole+(fraction + "000")[:decimals], 10, 64)
	if err != nil || approximate < 1e12 || strings.ContainsAny(number, "eE") {
		return int64(math.Round(approximate))
	}
	return exact
}

// smallNumber is a rank or a device's number, or unknown.
func smallNumber(value jsontext.Value) int {
	number := scaled(value, 0)
	if number > maxRank {
		return unknown
	}
	return int(number)
}
