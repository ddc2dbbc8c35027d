package main

import (
	"cmp"
	"io"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/simdc/deviceflow/alloc"
	"github.com/simdc/deviceflow/dashboards"
	"github.com/simdc/deviceflow/internal/units"
	"github.com/simdc/deviceflow/server/api"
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
	f.set.Lookup("memory").DefValue = "" // Otherwise the help shows a default of zero.
	return f
}

// capacity returns the flags that the user gave. The fields of the others are nil.
func (f *poolFlags) capacity() api.Capacity {
	var c api.Capacity
	if f.set.Changed("cpu") {
		c.CPU = &f.cpu
	}
	if f.set.Changed("memory") {
		c.Memory = &f.memory
	}
	if f.set.Changed("gpu") {
		c.GPU = &f.gpu
	}
	return c
}

// amounts checks the flags that the user gave, and returns their amounts.
func (f *poolFlags) amounts() (alloc.Amounts, error) {
	amounts, err := f.capacity().Amounts()
	return amounts, inFlagTerms(err)
}

func resourcesCommand() *cobra.Command {
	f := newPoolFlags()
	cmd := &cobra.Command{
		Use:     "resources",
		Short:   "Show what the pool has frozen and free, or change its size",
		Example: "  deviceflow tasks resources\n  deviceflow tasks resources --cpu 16 --memory 32GB",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			changes, err := f.amounts()
			if err != nil {
				return err
			}
			client, err := newClient(cmd)
			if err != nil {
				return err
			}
			var list api.ResourceList
			if len(changes) > 0 {
				list, err = client.Resize(cmd.Context(), f.capacity())
			} else {
				list, err = client.Resources(cmd.Context())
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
	table := dashboards.Table{Head: []string{"RESOURCE", "CAPACITY", "FROZEN", "FREE", "MEASURED USE", "HELD BY"}}
	for _, u := range resources {
		format := u.Resource.Format
		used := "-"
		if u.Used != nil {
			used = format(*u.Used)
		}
		var holders []string
		for _, holder := range u.Holders {
			holders = append(holders, holder.Task+" ("+format(holder.Amount)+")")
		}
		heldBy := cmp.Or(strings.Join(holders, ", "), "-")
		table.Add(resourceName(u.ResourceName), format(u.Capacity), format(u.Frozen), format(u.Free), used, heldBy)
	}
	_, err := io.WriteString(w, table.Terminal())
	return err
}
