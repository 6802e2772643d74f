package ingest

import (
	"fmt"
	"regexp"
	"strings"
	"testing"
	"time"
)

const (
	twoRows     = "90 %, 30720 MiB, 280.00 W\n10 %, 2048 MiB, 70.00 W\n"
	theirHeader = "utilization.gpu [%], memory.used [MiB], power.draw [W]\n"
	theirQuery  = "nvidia-smi --query-gpu=utilization.gpu,memory.used,power.draw --format=csv"
	processList = "timestamp, gpu_uuid, pid, process_name, used_gpu_memory [MiB]\n" +
		"2026/03/14 09:30:00.000, GPU-a, 4001, python, 700 MiB\n2026/03/14 09:30:00.001, GPU-a, 4002, python, 90 MiB\n"
)

var echoedLoop = loop("C:\\gpu>date /T\nMon 03/02/2026\n\nC:\\gpu>echo %time%\n 9:30:0#.00\n\nC:\\gpu>" +
	theirQuery + "\n" + theirHeader + twoRows)

// loop repeats a poll four times, with its second for each #.
func loop(poll string) (log string) {
	for second := 0; second <= 6; second += 2 {
		log += strings.ReplaceAll(poll, "#", fmt.Sprint(second))
	}
	return log
}

// blocks has a dated block for each size. Of four GPUs at 10 to 40%, a short one lacks the first.
func blocks(sizes ...int) (log string) {
	for i, size := range sizes {
		log += fmt.Sprintf("Sat Mar 14 09:30:0%d UTC 2026\nutilization.gpu [%%]\n", i)
		log += strings.Join([]string{"10 %\n", "20 %\n", "30 %\n", "40 %\n"}[4-size:], "")
	}
	return log
}

func refused(t *testing.T, contents string, options Options, want string) string {
	t.Helper()
	_, _, err := importText(t, contents, options)
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Fatalf("want a refusal that says %q, got %v", want, err)
	}
	return err.Error()
}

func TestWhatALoopPrintsBetweenPolls(t *testing.T) {
	for name, contents := range map[string]string{
		"cmd.exe":         echoedLoop,
		"time, then date": loop("09:30:0#\n2026-03-14\n" + theirHeader + twoRows),
		"set -x": loop(
			"+ date +%s\n177348060#\n+ " + theirQuery + "\n" + theirHeader + twoRows + "+ sleep 2\n"),
		"no header": loop("$ date\nSat Mar 14 09:30:0# UTC 2026\n$ " + theirQuery + ",noheader\n" + twoRows),
		"titles":    loop("Time: 2026-03-14 09:30:0#\nGPU memory\n" + theirHeader + twoRows),
		"the processes": loop(
			"2026-03-14 09:30:0#\n" + theirHeader + twoRows + "pid, name, used_memory\n7, a, 5 MiB\n"),
	} {
		t.Run(name, func(t *testing.T) { check(t, contents, Options{}, theJob) })
	}
}

func TestAShortBlockIsLeftOut(t *testing.T) {
	gpus := func(rows, seconds int) string {
		want := fmt.Sprintf("%ds", seconds)
		for gpu := 1; gpu <= 4; gpu++ {
			want += fmt.Sprintf(" | %d rows, %d %%s, no J, no MiB", rows, 10*gpu*seconds)
		}
		return want
	}
	check(t, blocks(4, 4, 3, 4, 4), Options{}, gpus(4, 4), "lines 15-17 (a short block")
	check(t, blocks(3, 4, 4, 4, 1), Options{}, gpus(3, 2), "a short block")
	check(t, blocks(4, 2, 4), Options{GPUs: 4}, gpus(2, 2), "a short block")
	refused(t, blocks(3, 4, 3, 2, 3), Options{}, "--gpus")
	check(t, loop(theirHeader+twoRows)+theirHeader+"10 %, 2048 MiB, 70.00 W\n"+loop(theirHeader+twoRows),
		everyTwoSeconds,
		"16s | 9 rows, 1260 %s, 3920 J, 30720 MiB | 9 rows, 140 %s, 980 J, 2048 MiB", "line 14 (a short block")
	stamped := "timestamp, utilization.gpu [%]\n"
	for row := range 4 * 6 {
		if row != 9 {
			stamped += fmt.Sprintf("2026/03/14 09:30:0%d.00%d, %d %%\n", row/4, row%4, 10+row%4*10)
		}
	}
	check(t, stamped, Options{}, gpus(5, 5), "lines 10-12 (a short block")
}

func TestProcessesAreNotGPUs(t *testing.T) {
	_, headerless, _ := strings.Cut(processList, "\n")
	for _, contents := range []string{
		processList, headerless, strings.NewReplacer("pid, ", "", "4001, ", "", "4002, ", "").Replace(processList),
		"# gpu pid type sm mem command\n# Idx # C/G % % name\n0 71 C 50 10 python\n",
		"gpu_uuid, pid, gpu_utilization [%], max_memory_usage [MiB]\nGPU-a, 71, 9 %, 5 MiB\n",
		"time,gpu,pid,util,mem\n" + loop("177348060#,0,71,50,10\n177348060#,0,72,20,90\n"),
		loop(`{"time":177348060#,"gpu":0,"pid":71,"used_memory":10}` + "\n"),
	} {
		if message := refused(t, contents, everyTwoSeconds, "processes"); strings.Contains(message, "--columns") {
			t.Error(message)
		}
	}
	check(t, "time,gpu,pid,util,mem\n"+loop("177348060#,0,71,50,10\n"), Options{}, "6s | 4 rows, 300 %s, no J, 10 MiB")
}

func TestEnergyInAnotherUnitIsNotJoules(t *testing.T) {
	const row = "177348060#,0,360,"
	check(t, "time,gpu,power,energy\n"+loop(row+"0.0002\n"), Options{}, "6s | 4 rows, 0 %s, 2160 J, no MiB", "kWh")
	check(t, "time,gpu,power,total_energy\n"+loop(row+"900.#\n"), Options{}, "6s | 4 rows, 0 %s, 2160 J, no MiB", "kWh")
	check(t, "time,gpu,temp,gpu_energy\n"+loop("177348060#,0,60,1.#\n"), Options{}, "6s | 4 rows, 0 %s, no J, no MiB",
		"kWh")
	check(t, "time,gpu,temp,energy_kwh\n"+loop("177348060#,0,60,1.000#\n"), Options{},
		"6s | 4 rows, 0 %s, 2160 J, no MiB")
}

func TestNoColumnsAreGuessed(t *testing.T) {
	message := refused(t, loop("2026/03/14 09:30:0#.000, 0, 5 %, 9000 MiB\n"), Options{}, "memory.free")
	if regexp.MustCompile(`--columns \S`).MatchString(message) {
		t.Error(message)
	}
	refused(t, loop("        Power Draw                        : 18#.00 W\n"), everyTwoSeconds, "nvidia-smi -q")
}

func TestRowsAboveTheHeaderAreRead(t *testing.T) {
	for _, name := range []string{"dmon.log", "smi.csv"} {
		var header, rows []string
		for line := range strings.Lines(fixture(t, name)) {
			if strings.Contains(line, "09:30") {
				rows = append(rows, line)
			} else {
				header = append(header, line)
			}
		}
		check(t, strings.Join(rows[:5], "")+strings.Join(header, "")+strings.Join(rows[5:], ""), Options{}, theJob)
	}
}

func TestQuotedCellsOfManyLines(t *testing.T) {
	const want = "6s | 4 rows, 300 %s, no J, no MiB"
	for _, contents := range []string{
		"time,note,gpu,util\n1773480600,,0,50\n1773480602,\"a\n\nb, \"\"c\"\"\nd\",0,50\n" +
			"1773480604,\"e\nf\",0,50\n1773480606,,0,50",
		"time,gpu,util,note\n" + loop("177348060#,0,50,\"GPU memory\n12:00\nok\"\n"),
	} {
		if _, notes, _ := importText(t, contents, Options{}); strings.Contains(notes, "Skipped") {
			t.Error(notes)
		}
		check(t, contents, Options{}, want)
	}
	check(t, "time,gpu,util\n"+loop("a 19\" rack\n177348060#,0,50\n"), Options{}, want, "lines 2, 4, 6, 8 ")
}

func TestTheRulesOfATableAreNotCutLines(t *testing.T) {
	ruled := regexp.MustCompile(`(?m)^\| NVIDIA-SMI.*\n`).ReplaceAllString(fixture(t, "smi-table.log"), "$0|---+---+\n")
	if _, notes, err := importText(t, ruled, Options{Zone: time.UTC}); err != nil || notes != "" {
		t.Error(notes, err)
	}
}
