package main

import (
	"bytes"
	"encoding/json"
	"io"
	"maps"
	"net/http"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/simdc/deviceflow/alloc"
	"github.com/simdc/deviceflow/dashboards"
	"github.com/simdc/deviceflow/internal/units"
	"github.com/simdc/deviceflow/server/api"
	"github.com/simdc/deviceflow/task"
	"github.com/simdc/deviceflow/task/queue"
)

// poolFlags say how much of its machine a server gives to tasks.
type poolFlags struct {
	set      *pflag.FlagSet
	cpu, gpu float64
	memory   units.Size
}

func newPoolFlags() *poolFlags {
	f := &poolFlags{set: pflag.NewFlagSet("", pflag.ContinueOnError)}
	f.set.SortFlags = false
	f.set.Float64Var(&f.cpu, "cpu", 0, "let tasks freeze `N` cores (at first: all that there are)")
	f.set.Var(sizeValue{&f.memory}, "memory", "let tasks freeze this much memory (at first: all that there is)")
	f.set.Float64Var(&f.gpu, "gpu", 0, "let tasks freeze `N` GPUs (at first: none)")
	f.set.Lookup("memory").DefValue = ""
	return f
}

func (f *poolFlags) given() (c api.Capacity, amounts alloc.Amounts, err error) {
	if f.set.Changed("cpu") {
		c.CPU = &f.cpu
	}
	if f.set.Changed("memory") {
		c.Memory = &f.memory
	}
	if f.set.Changed("gpu") {
		c.GPU = &f.gpu
	}
	if amounts, err = c.Amounts(); err != nil {
		err = usagef("--%w", err)
	}
	return c, amounts, err
}

func (f *poolFlags) capacity() (alloc.Amounts, error) {
	capacity, err := task.MachineCapacity()
	if err != nil {
		return nil, err
	}
	_, given, err := f.given()
	maps.Copy(capacity, given)
	return capacity, err
}

func resourcesCommand() *cobra.Command {
	f := newPoolFlags()
	cmd := &cobra.Command{
		Use:     "resources",
		Short:   "Show what the pool has frozen and free, or change its size",
		Example: "  deviceflow tasks resources\n  deviceflow tasks resources --cpu 16 --memory 32GB",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			capacity, given, err := f.given()
			if err != nil {
				return err
			}
			method, body := http.MethodGet, []byte(nil)
			if len(given) > 0 {
				method = http.MethodPut
				body, _ = json.Marshal(capacity) // its numbers have been checked
			}
			var list api.ResourceList
			client, err := dial(cmd)
			if err == nil {
				err = client.Call(cmd.Context(), method, "/v1/resources", bytes.NewReader(body), &list)
			}
			if err != nil {
				return err
			}
			return printResult(cmd, list, func(w io.Writer) error { return printResources(w, list.Resources) })
		},
	}
	cmd.Flags().AddFlagSet(f.set)
	return cmd
}

func resourceName(n queue.ResourceName) string {
	return alloc.Resource{Kind: n.Resource, Of: n.Grade + n.Cluster}.String()
}

func printResources(w io.Writer, resources []queue.Usage) error {
	table := dashboards.Table{Head: []string{"RESOURCE", "CAPACITY", "FROZEN", "FREE", "MEASURED USE"}}
	for _, u := range resources {
		format, used := u.Resource.Format, "-"
		if u.Used != nil {
			used = format(*u.Used)
		}
		table.Rows = append(table.Rows, []string{resourceName(u.ResourceName), format(u.Capacity), format(u.Frozen), format(u.Free), used})
	}
	_, err := io.WriteString(w, table.Terminal())
	return err
}
