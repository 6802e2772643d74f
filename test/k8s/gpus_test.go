//go:build k8s

package k8s

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/gpuwrap/gpuwrap/test/harness"
)

const cardCount = 16

// utilization differs from card to card, so that a report on the wrong one cannot pass.
func utilization(card int) float64 { return float64(10 + 2*card) }

func scenario() string {
	lines := fmt.Sprintf("cards %d h100\n", cardCount)
	for card := range cardCount {
		lines += fmt.Sprintf("phase %d 1 util=%[2]g sm=%[2]g power=300 mem=20000\n", card, utilization(card))
	}
	return lines
}

// installDriver gives the node a container runtime that, like NVIDIA's,
// brings the driver into the containers that ask for it.
func (c *cluster) installDriver() {
	for _, device := range harness.JSON[struct{ Devices []struct{ UUID string } }](c.Lab, "gpu-metrics",
		"--format", "json").Devices {
		c.cards = append(c.cards, device.UUID)
	}
	c.Write("k8s/simulator/cards.json", toJSON(c.cards))
	c.Write("k8s/simulator/scenario.sim", scenario())
	c.Write("k8s/simulator/env", "LD_LIBRARY_PATH=/simulator\nNVMLSIM_SCENARIO=/simulator/scenario.sim\n"+
		"NVMLSIM_NODE=node1\nNVMLSIM_DEV=/dev\nNVMLSIM_UTIL=/simulator/util\n")
	c.Run("cp", filepath.Join(harness.SimulatorDir(c.T), "libnvidia-ml.so.1"), "k8s/simulator/")
	c.Run("cp", filepath.Join(harness.Root(), "test/k8s/testdata/nvidia-runtime"), "k8s/")
}

// cardsOf gives the cards that the pod's workload says it was given.
func (c *cluster) cardsOf(pod string) []string {
	var said []string
	c.Await(pod+" to name its cards", func() bool {
		said = workloadsCards.FindStringSubmatch(c.logOf(pod))
		return said != nil
	})
	return strings.Split(said[1], ",")
}

var workloadsCards = regexp.MustCompile(`training on (\S+)\n`)

func (c *cluster) setUtilization(uuid string, percent int) {
	c.Write(fmt.Sprint("k8s/simulator/util/", slices.Index(c.cards, uuid)), fmt.Sprint(percent))
}

// serveDevicePlugin offers the cards as nvidia.com/gpu. It speaks just enough gRPC for the kubelet's v1beta1 API.
func (c *cluster) serveDevicePlugin() {
	var cleartextHTTP2 http.Protocols
	cleartextHTTP2.SetUnencryptedHTTP2(true)
	dir := c.Path("k8s/lib/kubelet/device-plugins")
	dialKubelet := func(string, string) (net.Conn, error) { return net.Dial("unix", dir+"/kubelet.sock") }
	// The kubelet empties that folder as it starts.
	c.Await("the kubelet", func() bool {
		connection, err := dialKubelet("", "")
		return err == nil && connection.Close() == nil
	})
	listener, err := net.Listen("unix", dir+"/gpu.sock")
	harness.Must(c.T, err)
	server := &http.Server{Protocols: &cleartextHTTP2, Handler: http.HandlerFunc(c.answerKubelet)}
	go func() { _ = server.Serve(listener) }()
	c.T.Cleanup(func() { _ = server.Close() })

	//nolint:staticcheck // no deadline is needed
	kubelet := http.Client{Transport: &http.Transport{Protocols: &cleartextHTTP2, Dial: dialKubelet}}
	registration := grpcFrame(field(1, "v1beta1") + field(2, "gpu.sock") + field(3, "nvidia.com/gpu"))
	response, err := kubelet.Post("http://kubelet/v1beta1.Registration/Register", "application/grpc",
		bytes.NewReader(registration))
	harness.Must(c.T, err)
	defer func() { _ = response.Body.Close() }()
	_, _ = io.Copy(io.Discard, response.Body)
	if response.Trailer.Get("Grpc-Status") != "0" {
		c.T.Fatalf("the kubelet refused the device plugin: %v %v", response.Header, response.Trailer)
	}
}

func (c *cluster) answerKubelet(w http.ResponseWriter, r *http.Request) {
	request, _ := io.ReadAll(r.Body)
	w.Header().Set("Content-Type", "application/grpc")
	w.Header().Set(http.TrailerPrefix+"Grpc-Status", "0")
	switch filepath.Base(r.URL.Path) {
	case "ListAndWatch":
		var devices string
		for _, uuid := range c.cards {
			devices += field(1, field(1, uuid)+field(2, "Healthy"))
		}
		_, _ = w.Write(grpcFrame(devices))
		w.(http.Flusher).Flush()
		<-r.Context().Done()
	case "Allocate": // the kubelet asks for one container at a time
		given := slices.DeleteFunc(slices.Clone(c.cards), func(uuid string) bool {
			return !bytes.Contains(request, []byte(uuid))
		})
		_, _ = w.Write(
			grpcFrame(field(1, field(1, field(1, "NVIDIA_VISIBLE_DEVICES")+field(2, strings.Join(given, ","))))))
	default:
		_, _ = w.Write(grpcFrame(""))
	}
}

// field encodes a string or a message in protobuf.
func field(number byte, value string) string {
	return string(binary.AppendUvarint([]byte{number<<3 | 2}, uint64(len(value)))) + value
}

func grpcFrame(message string) []byte {
	return append(binary.BigEndian.AppendUint32([]byte{0}, uint32(len(message))), message...)
}

func toJSON[T any](value T) string {
	encoded, err := json.Marshal(value)
	if err != nil {
		panic(err)
	}
	return string(encoded)
}
