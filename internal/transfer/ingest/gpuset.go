package ingest

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/gpuwrap/gpuwrap/internal/record"
)

// A label says which GPU a reading is of, or where it was taken.
type label int

const (
	indexLabel label = iota
	uuidLabel
	busLabel
	serialLabel
	nameLabel
	driverLabel
	parentUUIDLabel
	parentIndexLabel
	isSliceLabel
	sliceIDLabel
	profileLabel
	sharingLabel
	// The rest make an origin.
	nodeLabel
	orchestratorLabel
	clusterLabel
	jobLabel
	stepLabel
	attemptLabel
	rankLabel
	partitionLabel
	fluxURILabel
	podLabel
	namespaceLabel
	runIDLabel
	runNameLabel
	recordingLabel
	labelCount
)

// labels gathers one reading's labels, as a key that is cheap to look up.
type labels []byte

func (k labels) with(l label, value []byte) labels {
	value = value[:min(len(value), 255)]
	return append(append(k, byte(l), byte(len(value))), value...)
}

func (k labels) withIndex(index int) labels {
	var digits [20]byte
	return k.with(indexLabel, strconv.AppendInt(digits[:0], int64(index), 10))
}

// withRun is for a tracker's run, which does not name its node. Two such runs need not have shared their GPUs.
func (k labels) withRun(id, name []byte) labels {
	if len(id) == 0 {
		return k
	}
	return k.with(jobLabel, id).with(nodeLabel, id).with(runNameLabel, name)
}

// origin keeps the labels that say where a reading was taken.
func (k labels) origin() string {
	var kept labels
	for ; len(k) > 0; k = k[2+int(k[1]):] {
		if label(k[0]) >= nodeLabel {
			kept = append(kept, k[:2+int(k[1])]...)
		}
	}
	return string(kept)
}

// texts keeps the first value of each label.
func (k labels) texts() (texts [labelCount]string) {
	for len(k) > 0 {
		l, value := k[0], trim(tidy(k[2:2+int(k[1])]))
		k = k[2+int(k[1]):]
		if texts[l] == "" && (!isNull(value) ||
			label(l) >= nodeLabel && len(value) > 0 && isLetter(value[0]) && string(value) != "N/A") {
			texts[l] = string(value)
		}
	}
	return texts
}

// origin is a task or a node whose GPUs a log has. It becomes a rank.
type origin struct {
	record.Task
	log      *log
	hasRank  bool
	exported bool // its rows say what time they stand for
	streams  []*stream
	byID     map[string]*stream
	turn
}

// stream is one GPU of an origin.
type stream struct {
	record.GPU
	origin      *origin
	parentIndex string
	sliceID     string
	series
	rows                     int
	seen                     slotSet // the slots that were ever known
	counter, amount          float64
	counterMoves             bool
	amountRises, amountFalls bool
	stretches                []stretch
	gaps                     []record.Time // the readings that follow one
	turn
	present               slotSet
	stamp                 record.Time
	sameStamp             int
	firstElapsed, elapsed record.Time
	rose                  bool
	lap                   int
	amountAt              record.Time
	limitW                float64 // the highest in the log
	energyCheck
	means *runningMeans
}

func (s *stream) observe(v *values, at record.Time) {
	s.observeEnergy(v)
	if counter, ok := v.get(energyCounter); ok {
		s.counterMoves, s.counter = s.counterMoves || s.seen.has(energyCounter) && counter != s.counter, counter
	}
	if limit, ok := v.get(record.PowerLimit); ok {
		s.limitW = max(s.limitW, limit)
	}
	if amount, ok := v.get(record.Energy); ok {
		s.observeAmount(amount, at)
	}
	s.rows++
	s.seen.addAll(v.known)
}

// observeAmount passes over an impossible rise, which would make amounts look like a running total, or the reverse.
func (s *stream) observeAmount(amount float64, at record.Time) {
	if s.seen.has(record.Energy) {
		if amount-s.amount > record.MaxJoules(s.limitW, at.Sub(s.amountAt).Abs().Seconds()) {
			return
		}
		s.amountRises = s.amountRises || amount > s.amount && s.amount > 0
		s.amountFalls = s.amountFalls || amount < s.amount
	}
	s.amount, s.amountAt = amount, at
}

// gpuSet knows a log's GPUs.
type gpuSet struct {
	origins  []*origin
	byPlace  map[[labelCount]string]*origin
	byLabels map[string]*stream
	gpus     int
}

// stream finds or makes the GPU with some labels. It is nil in a trial, and after a refusal.
func (l *log) stream(key labels) *stream {
	if s, known := l.byLabels[string(key)]; known || l.spool == nil {
		return s
	}
	if l.byLabels == nil || len(l.byLabels) > 2*maxGPUs {
		l.byLabels = map[string]*stream{}
	}
	texts := key.texts()
	texts[orchestratorLabel] = squash(texts[orchestratorLabel])
	s := l.streamOf(l.originOf(texts), texts)
	if l.gpus > maxGPUs {
		l.refuse("line %d: the log has more than the limit of %d GPUs. If a column was mistaken for the GPU's index, "+
			"leave it out with --columns NAME=-", l.line, maxGPUs)
		return nil
	}
	l.byLabels[string(key)] = s
	return s
}

func (l *log) originOf(texts [labelCount]string) *origin {
	clear(texts[:nodeLabel])
	if o := l.byPlace[texts]; o != nil {
		return o
	}
	o := &origin{log: l, byID: map[string]*stream{}, exported: texts[recordingLabel] != ""}
	if o.exported {
		unguardFormulas(texts[:])
	}
	o.Task = record.Task{
		RunID: texts[runIDLabel], RunName: texts[runNameLabel],
		Orchestrator: record.Orchestrator(texts[orchestratorLabel]),
		Cluster:      texts[clusterLabel], Node: texts[nodeLabel], JobID: texts[jobLabel], StepID: texts[stepLabel],
		Partition: texts[partitionLabel],
		FluxURI:   texts[fluxURILabel], PodName: texts[podLabel], Namespace: texts[namespaceLabel],
	}
	o.Attempt, _ = parseIndex(texts[attemptLabel])
	o.TaskRank, o.hasRank = parseIndex(texts[rankLabel])
	o.hasRank = o.hasRank && (o.TaskRank > 0 || o.JobID != "") // gpu-metrics prints 0 where there are no ranks
	if !slices.Contains([]record.Orchestrator{record.Slurm, record.Flux, record.Kubernetes, record.Standalone},
		o.Orchestrator) {
		o.Orchestrator = record.Standalone
		if o.PodName != "" {
			o.Orchestrator = record.Kubernetes
		}
	}
	return o
}

// streamOf goes by the best label that a reading has, since a lost GPU keeps its index but not its UUID.
func (l *log) streamOf(o *origin, texts [labelCount]string) *stream {
	uuid := canonicalUUID(texts[uuidLabel])
	index, hasIndex := parseIndex(texts[indexLabel])
	if hasIndex {
		texts[indexLabel] = strconv.Itoa(index)
	} else if index = len(o.streams); uuid == "" && strings.HasPrefix(canonicalUUID(texts[indexLabel]), "GPU-") {
		uuid = canonicalUUID(texts[indexLabel])
	}
	slice, isSlice := texts[sliceIDLabel], strings.EqualFold(texts[isSliceLabel], "true") || texts[isSliceLabel] == "1"
	place := "at " + strings.ToLower(cmp.Or(texts[indexLabel], texts[busLabel], texts[serialLabel])) + "/" + slice
	if isSlice {
		place += "/" + texts[parentIndexLabel]
	}
	id := place
	if uuid != "" {
		id = uuid + "/" + slice
	}
	s := o.byID[id]
	if s == nil {
		s = &stream{
			origin: o, sliceID: slice,
			GPU: record.GPU{
				UUID: uuid, Index: index, Allocated: true, ParentUUID: texts[parentUUIDLabel],
				Sharing: texts[sharingLabel],
			},
		}
		if isSlice || slice != "" {
			s.Sharing, s.parentIndex = record.SharedMIG, cmp.Or(texts[parentIndexLabel], texts[indexLabel], "-1")
		}
		l.enrol(o, s, texts)
	}
	o.byID[id], o.byID[place] = s, s
	if s.Name == "" {
		s.Name = texts[nameLabel]
		if slice != "" {
			s.Name = strings.TrimSpace(s.Name + " MIG " + texts[profileLabel])
		}
	}
	s.DriverVersion, s.PCIBusID = cmp.Or(s.DriverVersion, texts[driverLabel]), cmp.Or(s.PCIBusID, texts[busLabel])
	return s
}

func (l *log) enrol(o *origin, s *stream, texts [labelCount]string) {
	if len(o.streams) == 0 {
		if l.byPlace == nil {
			l.byPlace = map[[labelCount]string]*origin{}
		}
		clear(texts[:nodeLabel])
		l.origins, l.byPlace[texts] = append(l.origins, o), o
	}
	o.streams = append(o.streams, s)
	l.gpus++
}

// canonicalUUID undoes a change of case in one of NVIDIA's.
func canonicalUUID(uuid string) string {
	if len(uuid) == len("GPU-")+36 && (hasPrefixFold([]byte(uuid), "GPU-") || hasPrefixFold([]byte(uuid), "MIG-")) {
		return strings.ToUpper(uuid[:4]) + strings.ToLower(uuid[4:])
	}
	return uuid
}

// identify makes up the UUIDs that the log lacks, and leaves out the slices of a card that is itself measured.
func (o *origin) identify() {
	o.Node = cmp.Or(o.Node, o.log.node)
	for _, s := range o.streams {
		card := o.Node + "/gpu" + strings.Replace(cmp.Or(s.parentIndex, strconv.Itoa(s.Index)), "-1", "", 1)
		switch {
		case s.sliceID != "":
			s.ParentUUID = cmp.Or(s.UUID, card)
			s.UUID = s.ParentUUID + "/gi" + s.sliceID
		case s.parentIndex != "":
			s.ParentUUID, s.UUID = cmp.Or(s.ParentUUID, card), cmp.Or(s.UUID, card+"/mig"+strconv.Itoa(s.Index))
		default:
			s.UUID = cmp.Or(s.UUID, card)
		}
		switch name := strings.ToLower(s.Name); {
		case strings.Contains(name, "amd") || strings.Contains(name, "instinct") || strings.Contains(name, "radeon"):
			s.Vendor = "amd"
		case strings.Contains(name, "nvidia"):
			s.Vendor = "nvidia"
		default:
			s.Vendor = o.log.vendor
		}
		s.Name = cmp.Or(s.Name, "unknown GPU")
	}
	cards := map[string]bool{}
	for _, s := range o.streams {
		if s.ParentUUID == "" && s.rows > 0 {
			cards[s.UUID], cards[o.Node+"/gpu"] = true, true
		}
	}
	o.streams = slices.DeleteFunc(o.streams, func(s *stream) bool {
		if cards[s.ParentUUID] {
			o.log.assume("The log has both whole cards and their MIG slices. The slices were left out, " +
				"so that each card counts once.")
		}
		return s.rows == 0 || cards[s.ParentUUID]
	})
}
