//go:build linux

package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"time"

	"github.com/simdc/deviceflow/sim/dataset"
	"github.com/simdc/deviceflow/task"
)

func growFleet(ctx context.Context, l *lab, _ scenario) error {
	small := sized(l.options, 100_000, 200)
	dir, err := l.folder(map[string]string{"task.yaml": paperTask(small)})
	if err != nil {
		return err
	}
	defer discard(dir)
	rows := [][]string{{"Clock and strategy", "µs a device, of " + whole(small), "Of " + whole(10*small), "Ratio", "Peak memory"}}
	var worstRatio, worstMemory float64
	for _, c := range []struct{ name, clock, strategy string }{
		{"virtual, at once", "virtual", "{batches: [1]}"},
		{"virtual, all shelved for a curve", "virtual", `{curves: [{f: "normal(t, 0, 1)", domain: [-4, 4], over: 60s}]}`},
		{"real, at once", "real", "{batches: [1]}"},
	} {
		args := []string{"--vary=clock=" + c.clock, "--vary=strategy=" + c.strategy}
		few, fewErr := l.runTask(ctx, dir, min(l.repeats, 3), args...)
		many, manyErr := l.runTask(ctx, dir, 1, append(args, fmt.Sprint("--vary=fleet[0].devices=", 10*small))...)
		if err := errors.Join(fewErr, manyErr); err != nil {
			return err
		}
		ratio := many.seconds / 10 / few.seconds
		worstRatio = max(worstRatio, ratio)
		worstMemory = max(worstMemory, many.memory)
		rows = append(rows, []string{
			c.name, fmt.Sprintf("%.1f", few.seconds*1e6/float64(small)), fmt.Sprintf("%.1f", many.seconds*1e5/float64(small)),
			fmt.Sprintf("%.2f", ratio), megabytes(many.memory),
		})
	}
	l.report.heading("Ten times the devices")
	l.report.paragraph("One round, timed as a whole process on both cores. The real clock's temporary shelf is not synced to the disk.")
	l.report.table(rows)
	l.report.atMost(whole(10*small)+" devices: peak memory", "%.0f MB", 2000, worstMemory/1e6)
	l.report.atMost(whole(10*small)+" devices: time for each, against a tenth as many", "%.2f×", 1.2, worstRatio)
	return nil
}

// timeAggregations makes a new model of every ten devices, which should cost no more if the model is wide.
func timeAggregations(ctx context.Context, l *lab, _ scenario) error {
	devices := sized(l.options, 20_000, 200)
	dir, err := l.folder(map[string]string{"task.yaml": paperTask(devices)})
	if err != nil {
		return err
	}
	defer discard(dir)
	rows := [][]string{{"Weights", "Seconds", "Peak memory"}}
	for _, size := range []int{task.DefaultModelSize, 16 * task.DefaultModelSize} {
		u, err := l.runTask(ctx, dir, min(l.repeats, 3), "--vary=clock=virtual", fmt.Sprint("--vary=model_size=", size),
			fmt.Sprintf("--vary=cloud={aggregate: {samples: 200, max_staleness: %d}}", devices))
		if err != nil {
			return err
		}
		rows = append(rows, []string{whole(size), fmt.Sprintf("%.2f", u.seconds), megabytes(u.memory)})
	}
	l.report.heading("Aggregating often")
	l.report.paragraph("One round of %s devices on the virtual clock, with a new model after every ten.", whole(devices))
	l.report.table(rows)
	return nil
}

const avazuHeader = "id,click,hour,C1,banner_pos,site_id,site_domain,site_category,app_id,app_domain,app_category," +
	"device_id,device_ip,device_model,device_type,device_conn_type,C14,C15,C16,C17,C18,C19,C20,C21"

// writeClicks writes random rows in Avazu's layout, with the devices' rows scattered through the file.
func writeClicks(path string, devices, rows int) error {
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	out, random := bufio.NewWriter(file), rand.New(rand.NewPCG(1, 1))
	id := func(kinds int) uint32 { return uint32(random.IntN(kinds)) * 0x9e3779b1 }
	fmt.Fprintln(out, avazuHeader)
	for range rows {
		fmt.Fprintf(out, "%d,%d,141021%02d,1005,%d,%08x,%08x,%08x,%08x,%08x,%08x,%08x,%08x,%08x,1,%d,%d,320,50,%d,0,35,-1,%d\n",
			random.Uint64(), random.IntN(2), random.IntN(24), random.IntN(2), id(4000), id(4000), id(25), id(8000), id(500), id(35),
			id(devices), id(1e6), id(8000), random.IntN(4), 15000+random.IntN(2500), 1700+random.IntN(400), random.IntN(200))
	}
	return errors.Join(out.Flush(), file.Close())
}

func timeCSV(ctx context.Context, l *lab, _ scenario) error {
	devices := sized(l.options, 100_000, 100)
	dir, err := l.folder(nil)
	if err != nil {
		return err
	}
	defer discard(dir)
	path := filepath.Join(dir, "clicks.csv")
	if err := writeClicks(path, devices, 20*devices); err != nil {
		return err
	}
	file, err := os.Stat(path)
	times := make([]float64, min(l.repeats, 3))
	for i := 0; i < len(times) && err == nil; i++ {
		began := time.Now()
		_, err = dataset.Spec{CSV: path}.Open(ctx, dataset.Options{Devices: devices / 2, ModelSize: task.DefaultModelSize})
		times[i] = time.Since(began).Seconds()
	}
	if err != nil {
		return err
	}
	speed := float64(file.Size()) / 1e6 / median(times)
	l.report.heading("Loading a dataset")
	l.report.paragraph("Random rows in Avazu's layout are read, hashed and split by device, on one core.")
	l.report.table([][]string{
		{"Rows", "Devices", "Size", "Seconds", "MB a second"},
		{whole(20 * devices), whole(devices), megabytes(float64(file.Size())), fmt.Sprintf("%.2f", median(times)), whole(speed)},
	})
	l.report.atLeast("Loading CSV", "%.0f MB/s", 100, speed)
	return nil
}

const trivialOperator = `import json, sys
for line in sys.stdin:
    turn = json.loads(line)
    print(json.dumps({"device": turn["device"], "data": len(turn["labels"])}), flush=True)
`

func timePython(ctx context.Context, l *lab, _ scenario) error {
	devices := sized(l.options, 50_000, 100)
	dir, err := l.folder(map[string]string{"task.yaml": paperTask(devices), "count.py": trivialOperator})
	if err != nil {
		return err
	}
	defer discard(dir)
	u, err := l.runTask(ctx, dir, min(l.repeats, 3), fmt.Sprintf("--vary=operators=[{run: [%q, count.py]}]", l.paths[numpyPython]))
	if err != nil {
		return err
	}
	rate := float64(devices) / u.seconds
	l.report.heading("A Python operator")
	l.report.paragraph("It parses each device's rows and answers with their number. " +
		"The time is the whole process, on both cores, with the proxy and the aggregator on sockets.")
	l.report.table([][]string{{"Devices", "Seconds", "Devices a second"}, {whole(devices), fmt.Sprintf("%.2f", u.seconds), whole(rate)}})
	l.report.atLeast("A trivial Python operator", "%.0f devices/s", 5000, rate)
	return nil
}
