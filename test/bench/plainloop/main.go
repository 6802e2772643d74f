// Command plainloop is the baseline for sampling:
// on every tick it makes the calls that gpu-metrics makes, and prints CSV.
package main

import (
	"encoding/csv"
	"flag"
	"fmt"
	"log"
	"os"
	"time"

	"github.com/NVIDIA/go-nvml/pkg/nvml"
)

const nvLinks = 18

func main() {
	interval := flag.Duration("interval", time.Second, "the time between ticks")
	flag.Parse()
	if code := nvml.Init(); code != nvml.SUCCESS {
		log.Fatal(code)
	}
	out := csv.NewWriter(os.Stdout)
	for ticks := time.Tick(*interval); out.Error() == nil; <-ticks {
		count, _ := nvml.DeviceGetCount()
		for index := range count {
			_ = out.Write(row(index))
		}
		out.Flush()
	}
	log.Fatal(out.Error())
}

func row(index int) []string {
	card, _ := nvml.DeviceGetHandleByIndex(index)
	_, _, _ = card.GetMigMode()
	card, _ = nvml.DeviceGetHandleByIndex(index)
	uuid, _ := card.GetUUID()
	name, _ := card.GetName()
	rates, _ := card.GetUtilizationRates()
	memory, _ := card.GetMemoryInfo()
	celsius, _ := card.GetTemperature(nvml.TEMPERATURE_GPU)
	power, _ := card.GetPowerUsage()
	limit, _ := card.GetPowerManagementLimit()
	pcieOut, _ := card.GetPcieThroughput(nvml.PCIE_UTIL_TX_BYTES)
	pcieIn, _ := card.GetPcieThroughput(nvml.PCIE_UTIL_RX_BYTES)
	var linkIn, linkOut uint64
	for link := range nvLinks {
		in, out, _ := card.GetNvLinkUtilizationCounter(link, 0)
		linkIn, linkOut = linkIn+in, linkOut+out
	}
	cells := []string{"standalone", "node", uuid, name}
	for _, number := range []uint64{
		uint64(index), uint64(rates.Gpu), uint64(rates.Memory), memory.Used >> 20, memory.Total >> 20,
		uint64(celsius), uint64(power / 1000), uint64(limit / 1000), uint64(pcieOut), uint64(pcieIn),
		linkOut >> 10, linkIn >> 10,
	} {
		cells = append(cells, fmt.Sprint(number))
	}
	return cells
}
