//go:build k8s

package k8s

import (
	"errors"
	"io"
	"maps"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/gpuwrap/gpuwrap/test/harness"
)

const deployLabel = "nvidia.com/gpu.deploy."

// checkGPUOperator does to the node's labels what the operator, its driver manager and its MIG manager do.
func (c *cluster) checkGPUOperator() {
	for _, step := range []struct {
		label string
		want  string // the DaemonSets that have a pod
	}{
		{"device-plugin=paused-for-mig-change", ""},
		{"client=true", "gpuwrap-agent-operator gpuwrap-labeller-operator"},
		{"client=paused-for-driver-upgrade", ""},
		{"client=true", "gpuwrap-agent-operator gpuwrap-labeller-operator"},
	} {
		c.kubectl("label", "--overwrite", "node/node1", deployLabel+step.label)
		c.Await("the pods after "+step.label, func() bool {
			owners := strings.Fields(c.kubectl("get", "pods", "--output=jsonpath={..ownerReferences[0].name}"))
			slices.Sort(owners)
			return strings.Join(owners, " ") == step.want
		})
	}
	c.awaitRunning(2)
	harness.Contains(c.T, c.kubectl("exec", "daemonset/gpuwrap-agent", "--", "gpureport", "list"), "train")
}

// checkWhoReadsTheStore follows the examples, whose pods record as uid 1000.
func (c *cluster) checkWhoReadsTheStore() {
	const files = "find /var/lib/gpuwrap -user 1000 -name '*.parquet'"
	inAgent := func(script string) string {
		return c.kubectl("exec", "daemonset/gpuwrap-agent", "--", "sh", "-ec", script)
	}
	harness.Contains(c.T, inAgent("for file in $("+files+"); do head -c 4 $file; done"), "PAR1")
	if open := inAgent("find /var/lib/gpuwrap -mindepth 1 -perm -004"); open != "" {
		c.T.Errorf("any user may read:\n%s", open)
	}
}

type nodeRule struct {
	Key, Operator string
	Values        []string
}

type daemonSet struct {
	Kind     string
	Metadata struct{ Name string }
	Spec     struct {
		Template struct {
			Spec struct {
				NodeSelector map[string]string `yaml:"nodeSelector"`
				Affinity     struct {
					Node struct {
						Required struct {
							Terms []nodeTerm `yaml:"nodeSelectorTerms"`
						} `yaml:"requiredDuringSchedulingIgnoredDuringExecution"`
					} `yaml:"nodeAffinity"`
				}
			}
		}
	}
}

type nodeTerm struct {
	Rules []nodeRule `yaml:"matchExpressions"`
}

func (d daemonSet) runsOn(labels map[string]string) bool {
	spec := d.Spec.Template.Spec
	for key, want := range spec.NodeSelector {
		if labels[key] != want {
			return false
		}
	}
	isBroken := func(rule nodeRule) bool {
		value, has := labels[rule.Key]
		listed := has && slices.Contains(rule.Values, value)
		return !map[string]bool{"In": listed, "NotIn": !listed, "Exists": has, "DoesNotExist": !has}[rule.Operator]
	}
	terms := spec.Affinity.Node.Required.Terms
	return len(terms) == 0 || slices.ContainsFunc(terms, func(term nodeTerm) bool {
		return !slices.ContainsFunc(term.Rules, isBroken)
	})
}

func daemonSetsIn(t *testing.T, manifest string) (all []daemonSet) {
	for decoder := yaml.NewDecoder(strings.NewReader(manifest)); ; {
		var object daemonSet
		err := decoder.Decode(&object)
		if errors.Is(err, io.EOF) {
			return all
		}
		harness.Must(t, err)
		if object.Kind == "DaemonSet" {
			all = append(all, object)
		}
	}
}

// The site's own nodeSelector and affinity must hold too.
func TestWhereTheChartRuns(t *testing.T) {
	t.Parallel()
	lab := harness.New(t, "")
	values := lab.Write("values.yaml", `{labeller: {enabled: true}, nodeSelector: {gpu: "yes"},
affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [
  {matchExpressions: [{key: zone, operator: In, values: [a]}]},
  {matchExpressions: [{key: zone, operator: In, values: [b]}]}]}}}}`)
	sets := daemonSetsIn(t,
		lab.Run(tool(t, "helm"), "template", "gpuwrap", shipped("helm/gpuwrap"), "--values", values).Stdout)
	const plain, waitedFor = "gpuwrap-agent gpuwrap-labeller", "gpuwrap-agent-operator gpuwrap-labeller-operator"
	for changes, want := range map[string]string{
		"":       plain,
		"zone=b": plain,
		"zone=c": "",
		"gpu=no": "",
		"@device-plugin=true @dcgm-exporter=false":                  plain,
		"zone=b @dcgm-exporter=paused-for-driver-upgrade":           "",
		"@dcgm-exporter=false @device-plugin=paused-for-mig-change": "",
		"@client=true":                      waitedFor,
		"@client=true zone=c":               "",
		"@client=true gpu=no":               "",
		"@client=paused-for-driver-upgrade": "",
		"@client=paused-for-mig-change":     "",
	} {
		labels := map[string]string{"gpu": "yes", "zone": "a"}
		for change := range strings.FieldsSeq(strings.ReplaceAll(changes, "@", deployLabel)) {
			key, value, _ := strings.Cut(change, "=")
			labels[key] = value
		}
		running := map[string]bool{}
		for _, set := range sets {
			if set.runsOn(labels) {
				running[set.Metadata.Name] = true
			}
		}
		if got := strings.Join(slices.Sorted(maps.Keys(running)), " "); got != want {
			t.Errorf("with %q: got %q, want %q", changes, got, want)
		}
	}
}
