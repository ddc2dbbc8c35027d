package main

import (
	"context"
	"log/slog"
	"sync"

	"github.com/spf13/cobra"

	"github.com/simdc/deviceflow/phones"
	"github.com/simdc/deviceflow/task/runner"
)

func openCluster(cmd *cobra.Command, log *slog.Logger) (*phones.Cluster, error) {
	config, err := phonesConfig(cmd)
	if err != nil {
		return nil, err
	}
	return newCluster(config, log)
}

// localPhones gives phones to the tasks of `run` and `alloc`. adb is left alone until one is needed.
func localPhones(cmd *cobra.Command) (source runner.PhoneSource, stop func()) {
	ctx, cancel := context.WithCancel(cmd.Context())
	var watching sync.WaitGroup
	source = runner.PhonesFrom(sync.OnceValues(func() (*phones.Cluster, error) {
		cluster, err := openCluster(cmd, nil)
		if err == nil {
			_ = cluster.Find(ctx) // a server that does not answer is named if the phones are then too few
			watching.Go(func() { cluster.Watch(ctx, func(map[string]int) {}) })
		}
		return cluster, err
	}))
	return source, func() {
		cancel()
		watching.Wait()
	}
}

// serverPhones finds the phones of `serve`, which has none unless it is given some: a proxy should
// not start an adb server unasked.
func serverPhones(cmd *cobra.Command, log *slog.Logger) (*phones.Cluster, error) {
	if file, _ := cmd.Flags().GetString("phones"); file == "" {
		return nil, nil
	}
	cluster, err := openCluster(cmd, log)
	if err != nil {
		return nil, err
	}
	_ = cluster.Find(cmd.Context()) // Watch logs a server that does not answer, and goes on trying it
	return cluster, nil
}
