// Package mlflow adds a run's results to a tracking server. No error that it returns holds a secret.
package mlflow

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/gpuwrap/gpuwrap/internal/base/retry"
	"github.com/gpuwrap/gpuwrap/internal/record"
	"github.com/gpuwrap/gpuwrap/internal/transfer/remote"
)

const (
	namespace = "gpuwrap"
	runTag    = namespace + ".run_id"
	userTag   = namespace + ".user"
	// sourceTag marks the runs that were made here. No other's status or description is changed.
	sourceTag, source = "mlflow.source.name", "gpureport"

	// These are the server's limits.
	metricsPerCall = 1000
	longestTag     = 5000
)

// LossPrefix begins the name of a finding's cost. A file store cannot have both a metric and a folder of one name.
const LossPrefix = "lost_gpu_seconds_by_finding/"

// Results is what is published of a run. Its keys have only letters, digits, '_', '.' and '/'.
type Results struct {
	RunID, User, Name string
	JobsRun           string // the MLflow run that the job was started with, if any
	State             record.State
	Span              record.Span
	Tags              map[string]string
	Figures           map[string]float64
	Curves            map[string][]Point
	Artifacts         map[string][]byte
}

// Point is a curve's value from a moment on.
type Point struct {
	At       record.Time
	ElapsedS int64
	Value    float64
}

// Outcome is what Publish did.
type Outcome struct {
	URL     string
	Changed bool
	// LacksJobsRun is set if the server does not have the run that the job was started with.
	LacksJobsRun bool
}

// Publish adds what the server lacks. Each try starts from what is there, so a lost reply adds nothing twice.
func (c *Client) Publish(ctx context.Context, results *Results) (Outcome, error) {
	p := &publication{Client: c, Results: results}
	backoff := retry.Network()
	for tries := 0; ; tries++ {
		err := p.publish(ctx)
		if !remote.Is(err, remote.Outage) || tries >= c.retries || ctx.Err() != nil {
			return p.outcome, err
		}
		retry.Sleep(ctx, backoff.NextBackOff())
	}
}

type publication struct {
	*Client
	*Results
	run trackedRun
	// folder begins the names of metrics and artifacts, and with dots for slashes those of tags.
	folder  string
	outcome Outcome
}

func (p *publication) publish(ctx context.Context) (err error) {
	p.run, err = p.findRun(ctx)
	switch {
	case err != nil:
		return err
	case p.run.Info.ID == "":
		return errors.New("the reply is not MLflow's; check MLFLOW_TRACKING_URI")
	case p.run.Info.Stage == "deleted":
		return fmt.Errorf("the MLflow run %q is deleted; restore it, or name another in MLFLOW_RUN_ID", p.run.Info.ID)
	}
	p.outcome.URL = fmt.Sprintf("%s/#/experiments/%s/runs/%s", p.base, p.run.Info.ExperimentID, p.run.Info.ID)
	p.folder = namespace
	if p.run.tag(runTag) != "" && !p.isOurs(p.run) { // several jobs have resumed one MLflow run
		p.folder += "/" + plainName(p.RunID)
	}
	for _, step := range []func(context.Context) error{p.setTags, p.addMetrics, p.setStatus, p.setArtifacts} {
		if err := step(ctx); err != nil {
			return err
		}
	}
	return nil
}

var notPlain = regexp.MustCompile(`[^A-Za-z0-9_-]`)

// plainName is safe in a filter, a key and a path. Different ids keep different names.
func plainName(id string) string {
	const longest = 100
	plain := notPlain.ReplaceAllString(id, "_")
	if plain == id && len(id) <= longest {
		return id
	}
	sum := sha256.Sum256([]byte(id))
	return fmt.Sprintf("%.*s-%x", longest, plain, sum[:4])
}

func (p *publication) isOurs(run trackedRun) bool {
	return run.tag(runTag) == plainName(p.RunID) && cmp.Or(run.tag(userTag), p.User) == p.User
}

func (p *publication) findRun(ctx context.Context) (trackedRun, error) {
	if id := cmp.Or(p.runID, p.JobsRun); id != "" {
		found, err := p.get(ctx, "runs/get", "run_id", id)
		if found.ErrorCode != doesNotExist {
			return found.Run, err
		}
		if p.runID != "" {
			return found.Run, fmt.Errorf("%s has no run %q; correct or unset MLFLOW_RUN_ID", p.base.Host, id)
		}
		p.outcome.LacksJobsRun = true
	}
	experiment, err := p.findExperiment(ctx)
	if err != nil {
		return trackedRun{}, err
	}
	found, err := p.post(ctx, "runs/search", request{
		ExperimentIDs: []string{experiment}, Filter: fmt.Sprintf("tags.`%s` = '%s'", runTag, plainName(p.RunID)),
	})
	if err != nil {
		return trackedRun{}, err
	}
	if at := slices.IndexFunc(found.Runs, p.isOurs); at >= 0 {
		return found.Runs[at], nil
	}
	p.outcome.Changed = true
	created, err := p.post(ctx, "runs/create", request{
		ExperimentID: experiment, RunName: cmp.Or(p.Name, p.RunID), StartTime: p.Span.From.UTC().UnixMilli(),
		Tags: []tag{{runTag, plainName(p.RunID)}, {userTag, p.User}, {"mlflow.user", p.User}, {sourceTag, source}},
	})
	return created.Run, err
}

func (p *publication) findExperiment(ctx context.Context) (id string, err error) {
	var found reply
	if p.experimentName == "" {
		found, err = p.get(ctx, "experiments/get", "experiment_id", cmp.Or(p.experimentID, "0"))
	} else {
		found, err = p.get(ctx, "experiments/get-by-name", "experiment_name", p.experimentName)
	}
	switch {
	case found.ErrorCode == doesNotExist && p.experimentName != "" && p.experimentID == "":
		created, err := p.post(ctx, "experiments/create", request{Name: p.experimentName})
		return created.ExperimentID, err
	case found.ErrorCode == doesNotExist:
		return "", errors.New(p.base.Host + " has no such experiment; set MLFLOW_EXPERIMENT_NAME alone to make one")
	case err != nil:
		return "", err
	case found.Experiment.Stage == "deleted":
		return "", errors.New("the experiment is deleted; restore it, or name another in MLFLOW_EXPERIMENT_NAME")
	case p.experimentID != "" && p.experimentID != found.Experiment.ID:
		return "", errors.New("MLFLOW_EXPERIMENT_NAME and MLFLOW_EXPERIMENT_ID name different experiments; unset one")
	}
	return found.Experiment.ID, nil
}

func (p *publication) tagKey(key string) string {
	return strings.ReplaceAll(p.folder, "/", ".") + "." + key
}

func (p *publication) madeHere() bool { return p.run.tag(sourceTag) == source && p.folder == namespace }

func (p *publication) setTags(ctx context.Context) error {
	wanted := map[string]string{p.tagKey("run_id"): plainName(p.RunID), p.tagKey("user"): p.User}
	for key, value := range p.Tags {
		wanted[p.tagKey(key)] = value
	}
	if p.madeHere() && p.run.tag("mlflow.note.content") == p.run.tag(p.tagKey("verdict")) { // nobody has edited it
		wanted["mlflow.note.content"] = p.Tags["verdict"]
	}
	var changed []tag
	for _, key := range slices.Sorted(maps.Keys(wanted)) {
		value := strings.ToValidUTF8(wanted[key][:min(len(wanted[key]), longestTag)], "")
		if p.run.tag(key) != value {
			changed = append(changed, tag{key, value})
		}
	}
	for _, t := range p.run.Data.Tags { // a running job's finding may not hold in the end
		if _, holds := wanted[t.Key]; !holds && strings.HasPrefix(t.Key, p.tagKey("finding.")) {
			if err := p.change(ctx, "runs/delete-tag", request{Key: t.Key}); err != nil {
				return err
			}
		}
	}
	if len(changed) == 0 {
		return nil
	}
	return p.change(ctx, "runs/log-batch", request{Tags: changed})
}

func (p *publication) change(ctx context.Context, method string, fields request) error {
	fields.RunID, p.outcome.Changed = p.run.Info.ID, true
	_, err := p.post(ctx, method, fields)
	return err
}

// addMetrics gives a figure a new step if it has changed, and a curve the points after its last.
func (p *publication) addMetrics(ctx context.Context) error {
	latest := map[string]metric{}
	for _, m := range p.run.Data.Metrics {
		value, _ := strconv.ParseFloat(string(m.Value), 64)
		step, _ := m.Step.Int64()
		latest[m.Key] = metric{Value: value, Step: step}
	}
	var added []metric
	figures := maps.Clone(p.Figures)
	for key := range latest { // no metric can be deleted
		name, _ := strings.CutPrefix(key, p.folder+"/")
		if _, holds := figures[name]; !holds && name != key && strings.HasPrefix(name, LossPrefix) {
			figures[name] = 0
		}
	}
	for _, name := range slices.Sorted(maps.Keys(figures)) {
		m := metric{Key: p.folder + "/" + name, Value: figures[name], Timestamp: p.Span.To.UTC().UnixMilli()}
		last, known := latest[m.Key]
		if known {
			m.Step = last.Step + 1
		}
		// Sums in parallel differ in their last digits, and some databases keep fewer.
		if !known || math.Abs(last.Value-m.Value) > 1e-6*math.Abs(m.Value) {
			added = append(added, m)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(p.Curves)) {
		key := p.folder + "/" + name
		last, known := latest[key]
		for _, point := range p.Curves[name] {
			if !known || point.ElapsedS > last.Step {
				added = append(added, metric{key, point.Value, point.At.UTC().UnixMilli(), point.ElapsedS})
			}
		}
	}
	for batch := range slices.Chunk(added, metricsPerCall) {
		if err := p.change(ctx, "runs/log-batch", request{Metrics: batch}); err != nil {
			return err
		}
	}
	return nil
}

var statuses = map[record.State]string{
	record.Completed: "FINISHED", record.Imported: "FINISHED", record.Failed: "FAILED", record.Killed: "KILLED",
}

func (p *publication) setStatus(ctx context.Context) error {
	status := cmp.Or(statuses[p.State], "RUNNING")
	if !p.madeHere() || p.run.Info.Status == status {
		return nil
	}
	return p.change(ctx, "runs/update", request{Status: status, EndTime: p.Span.To.UTC().UnixMilli()})
}

func (p *publication) setArtifacts(ctx context.Context) error {
	for _, name := range slices.Sorted(maps.Keys(p.Artifacts)) {
		if err := p.upload(ctx, &p.run, p.folder+"/"+name, p.Artifacts[name]); err != nil {
			return err
		}
	}
	return nil
}
