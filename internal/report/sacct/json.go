package sacct

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/gpuwrap/gpuwrap/internal/record"
)

// largestJob is with all its steps.
const largestJob = 64 << 20

var errLargeJob = errors.New("one JSON value is larger than the limit of 64 MiB")

// number is a plain one, or since Slurm 23.02 in some places an object that says whether it is set.
type number struct {
	Set    bool
	Number uint32
}

func (n *number) UnmarshalJSON(data []byte) error {
	if data[0] == '{' {
		var object struct {
			Set    bool
			Number json.RawMessage
		}
		if err := json.Unmarshal(data, &object); err != nil || !object.Set || len(object.Number) == 0 {
			return err
		}
		data = object.Number
	}
	if string(data) == "null" {
		return nil
	}
	value, err := strconv.ParseUint(strings.TrimSuffix(strings.Trim(string(data), `"`), zeroSuffix), 10, 32)
	*n = number{Set: true, Number: uint32(value)}
	return err
}

func (n number) String() string { return strconv.Itoa(int(n.Number)) }

func (n number) duration() time.Duration { return time.Duration(n.Number) * time.Second }

func (n number) time() record.Time { return record.Time(n.duration().Microseconds()) }

type jsonJob struct {
	JobID   number `json:"job_id"`
	Cluster string
	Array   struct {
		JobID  number `json:"job_id"`
		TaskID number `json:"task_id"`
	}
	Het struct {
		JobID  number `json:"job_id"`
		Offset number `json:"job_offset"`
	}
	Time struct{ Start, End, Elapsed, Suspended number }
	TRES struct {
		Allocated []struct {
			Type, Name string
			Count      json.Number
		}
	}
}

// valueLimit fails a read that is too far past the start of the current value.
type valueLimit struct {
	in   io.Reader
	left int
}

func (v *valueLimit) Read(p []byte) (int, error) {
	if v.left < 0 {
		return 0, errLargeJob
	}
	n, err := v.in.Read(p)
	v.left -= n
	return n, err
}

// readJSON takes the jobs of sacct --json one by one. Several dumps may follow each other.
func (r *reader) readJSON(in io.Reader) error {
	limit := &valueLimit{in: in}
	decoder := jsontext.NewDecoder(limit, jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
	hasJobs, inJobs, count := false, false, 0
	for {
		limit.left = largestJob
		if inJobs && decoder.StackDepth() == 2 && decoder.PeekKind() != ']' {
			value, err := decoder.ReadValue()
			if err != nil {
				return r.brokenJSON(err)
			}
			count++
			j, err := jobOfJSON(value)
			if err := r.take("job", count, j, err); err != nil {
				return err
			}
			continue
		}
		token, err := decoder.ReadToken()
		switch {
		case errors.Is(err, io.EOF) && !hasJobs:
			return errors.New("it is JSON with no list of jobs")
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return r.brokenJSON(err)
		}
		inJobs = token.Kind() == '[' && decoder.StackDepth() == 2 && decoder.StackPointer() == "/jobs"
		hasJobs = hasJobs || inJobs
	}
}

// brokenJSON keeps the jobs before the fault.
func (r *reader) brokenJSON(err error) error {
	syntax, isSyntax := errors.AsType[*jsontext.SyntacticError](err)
	switch {
	case errors.Is(err, errLargeJob):
		return errLargeJob
	case !isSyntax, r.goodRows > 0 && errors.Is(err, io.ErrUnexpectedEOF):
		return err
	case r.goodRows == 0:
		return fmt.Errorf("its JSON is broken at byte %d: %w", syntax.ByteOffset, syntax.Err)
	}
	r.note(fmt.Sprintf("sacct's JSON is broken after %d jobs; what follows them was not read.", r.goodRows))
	return nil
}

func jobOfJSON(value []byte) (j job, err error) {
	var found jsonJob
	if err := json.Unmarshal(value, &found); err != nil || found.JobID.Number == 0 {
		return j, errors.New("it is not a job as sacct writes one")
	} else if !found.Time.Start.Set {
		return j, errors.New("it has no time.start")
	}
	j.JobID, j.RawID, j.Cluster = found.JobID.String(), found.JobID.String(), found.Cluster
	if found.Array.JobID.Number != 0 && found.Array.TaskID.Set {
		j.JobID = found.Array.JobID.String() + "_" + found.Array.TaskID.String()
	} else if found.Het.JobID.Number != 0 {
		j.JobID = found.Het.JobID.String() + "+" + found.Het.Offset.String()
	}
	times := found.Time
	j.From, j.To = times.Start.time(), times.End.time()
	j.hasElapsed, j.elapsed, j.suspended = times.Elapsed.Set, times.Elapsed.duration(), times.Suspended.duration()
	if j.hasElapsed && j.From != 0 && j.To != 0 { // up to Slurm 22.05, start is when the job became eligible
		j.From = max(j.From, j.To.Add(-j.elapsed-j.suspended))
	}
	if !j.hasElapsed && j.To != 0 && j.To < j.From {
		return j, errors.New("it ends before it starts")
	}
	var tres []string
	for _, entry := range found.TRES.Allocated {
		tres = append(tres, entry.Type+"/"+entry.Name+"="+entry.Count.String())
	}
	j.GPUs, err = countGPUs(strings.Join(tres, ","))
	return j, err
}
