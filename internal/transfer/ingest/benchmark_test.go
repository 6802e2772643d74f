package ingest

import (
	"bufio"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"
)

// shapes write one poll of eight GPUs with noisy readings.
var shapes = []struct {
	name, header string
	poll         func(out io.Writer, at time.Time, noise *rand.Rand)
}{
	{
		"smi",
		"timestamp, index, name, utilization.gpu [%], utilization.memory [%], memory.used [MiB], memory.total [MiB], " +
			"temperature.gpu, power.draw [W]\n",
		func(out io.Writer, at time.Time, noise *rand.Rand) {
			for gpu := range 8 {
				_, _ = fmt.Fprintf(out, "%s, %d, NVIDIA H100 80GB HBM3, %d %%, %d %%, %d MiB, 81559 MiB, %d, %.2f W\n",
					at.Add(time.Duration(gpu)*time.Millisecond).Format("2006/01/02 15:04:05.000"),
					gpu, noise.IntN(101), noise.IntN(60), 70000+2*noise.IntN(50), 50+noise.IntN(20),
					300+400*noise.Float64())
			}
		},
	},
	{"narrow", "timestamp, index, utilization.gpu [%], memory.used [MiB], power.draw [W]\n",
		func(out io.Writer, at time.Time, noise *rand.Rand) {
			for gpu := range 8 {
				_, _ = fmt.Fprintf(out, "%s, %d, %d, %d, %.2f\n", at.Format("2006/01/02 15:04:05.000"), gpu,
					noise.IntN(101), 70000+2*noise.IntN(50), 300+400*noise.Float64())
			}
		}},
	{"json", "", func(out io.Writer, at time.Time, noise *rand.Rand) {
		_, _ = fmt.Fprintf(out, `{"environment":{"orchestrator":"slurm","node":"n1","job_id":"7","task_rank":0},`+
			`"collected_at":%q,"devices":[`, at.Format(time.RFC3339Nano))
		for gpu := range 8 {
			_, _ = fmt.Fprintf(out, `%s{"Index":%d,"UUID":"GPU-00000000-aaaa-bbbb-cccc-00000000000%[2]d",`+
				`"Name":"NVIDIA H100 80GB HBM3","GPUUtilization":%d,"MemoryUtilization":%d,`+
				`"MemoryUsedMiB":70000,"MemoryTotalMiB":81559,"TemperatureCelsius":60,"PowerDrawWatts":%d,`+
				`"PowerLimitWatts":700}`, ","[:min(gpu, 1)], gpu, noise.IntN(101), noise.IntN(60), 300+noise.IntN(400))
		}
		_, _ = io.WriteString(out, "]}\n")
	}},
}

// BenchmarkImport imports a made-up log of GPUWRAP_BENCH_MB megabytes (by default 100).
// The peak of memory is the process's, so run one shape at a time to compare it.
func BenchmarkImport(b *testing.B) {
	megabytes, err := strconv.ParseInt(os.Getenv("GPUWRAP_BENCH_MB"), 10, 64)
	if err != nil {
		megabytes = 100
	}
	for _, shape := range shapes {
		b.Run(shape.name, func(b *testing.B) {
			file, err := os.Create(filepath.Join(b.TempDir(), "gpu.log"))
			must(b, err)
			out, noise, size := bufio.NewWriter(file), rand.New(rand.NewPCG(1, 2)), int64(0)
			_, _ = out.WriteString(shape.header)
			for at := time.Date(2026, 3, 1, 0, 0, 0, 0,
				time.UTC); size < megabytes*1e6; size, _ = file.Seek(0, io.SeekCurrent) {
				for range 100 {
					at = at.Add(time.Second + time.Duration(noise.IntN(20))*time.Millisecond)
					shape.poll(out, at, noise)
				}
				must(b, out.Flush())
			}
			must(b, file.Close())
			b.SetBytes(size)
			before, _ := usage(b)
			for b.Loop() {
				_, err := Import(b.Context(), &Request{Files: []string{file.Name()}, Dir: b.TempDir(), User: "ada"})
				must(b, err)
			}
			after, peakMB := usage(b)
			b.ReportMetric(float64(size)*float64(b.N)/1e6/(after-before).Seconds(), "MB/cpu-s")
			b.ReportMetric(peakMB, "peak-MB")
		})
	}
}

func usage(b *testing.B) (cpu time.Duration, peakMB float64) {
	var used syscall.Rusage
	must(b, syscall.Getrusage(syscall.RUSAGE_SELF, &used))
	return time.Duration(used.Utime.Nano() + used.Stime.Nano()), float64(used.Maxrss) * 1024 / 1e6
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// BenchmarkTenfold grows a log in each way that it can, to ten times the usual size. The CPU time and the bytes
// allocated for each unit should stay level.
func BenchmarkTenfold(b *testing.B) {
	const header = "timestamp,gpu,util,power\n"
	lines := func(count int, line func(i int) string) string {
		var all strings.Builder
		for i := range count {
			all.WriteString(line(i))
		}
		return all.String()
	}
	for _, way := range []struct {
		name  string
		usual int
		logs  func(size int) []string
	}{
		{"rows", 100_000, func(rows int) []string {
			return []string{
				header + lines(rows, func(i int) string { return fmt.Sprint(1773480600+i/8, ",", i%8, ",9,99\n") }),
			}
		}},
		{"gpus", 2000, func(gpus int) []string {
			return []string{"timestamp,index,utilization.gpu\n" + lines(gpus, func(i int) string {
				return fmt.Sprintf("%d,%d,9\n%d,%[2]d,9\n", 1773480600+i, i, 1773480601+i)
			})}
		}},
		{"columns", 400, func(columns int) []string {
			names := lines(columns, func(i int) string { return fmt.Sprintf(",system.gpu.%d.gpu", i) })
			return []string{"_timestamp" + names + "\n" + lines(100, func(i int) string {
				return fmt.Sprint(1773480600+i, strings.Repeat(",9", columns), "\n")
			})}
		}},
		{"files", 500, func(files int) (logs []string) {
			for i := range files {
				logs = append(logs, fmt.Sprintf("%s%d,0,9,99\n%d,0,9,99\n", header, 1773480600+i, 1773480601+i))
			}
			return logs
		}},
	} {
		for _, size := range []int{way.usual, 10 * way.usual} {
			b.Run(fmt.Sprint(way.name, "=", size), func(b *testing.B) {
				var files []string
				dir := b.TempDir()
				for i, contents := range way.logs(size) {
					files = append(files, save(b, dir, fmt.Sprint(i), contents))
				}
				b.ReportAllocs()
				before, _ := usage(b)
				for b.Loop() {
					_, err := Import(b.Context(), &Request{Files: files, Dir: b.TempDir(), User: "ada"})
					must(b, err)
				}
				after, peakMB := usage(b)
				b.ReportMetric((after-before).Seconds()/float64(b.N), "cpu-s")
				b.ReportMetric(peakMB, "peak-MB")
			})
		}
	}
}
