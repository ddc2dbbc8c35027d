package main

import (
	"os"

	"github.com/spf13/cobra"

	"github.com/simdc/deviceflow/phones"
	"github.com/simdc/deviceflow/phones/report"
	"github.com/simdc/deviceflow/server/api"
	"github.com/simdc/deviceflow/task/runner"
)

const phonesVariable = "DEVICEFLOW_PHONES"

func phonesCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "phones",
		Short:   "List and measure Android phones",
		Example: "  deviceflow phones list\n  deviceflow phones measure --app com.example.trainer",
		Args:    cobra.NoArgs,
		RunE:    showHelp,
	}
	addPhones(cmd)
	cmd.PersistentFlags().StringSlice("server", nil,
		"use the adb server at `HOST:PORT`, or \"local\", in place of the file's; may be repeated")
	cmd.PersistentFlags().StringSlice("connect", nil, "also connect to the phone at `HOST:PORT`; may be repeated")
	addJSON(cmd)
	cmd.AddCommand(measureCommand(), &cobra.Command{
		Use:     "list",
		Short:   "List the phones, their grades, and what keeps any from use",
		Example: "  deviceflow phones list\n  deviceflow phones list --connect 192.0.2.7:5555 --phones phones.yaml",
		Args:    cobra.NoArgs,
		RunE:    listPhones,
	})
	return cmd
}

// addPhones gives cmd the flag that phonesConfig reads.
func addPhones(cmd *cobra.Command) {
	cmd.PersistentFlags().String("phones", os.Getenv(phonesVariable),
		"the phones `file`, or \"local\" for those of this machine's adb; also "+phonesVariable)
}

// phonesFile returns the value of --phones, or of its variable.
func phonesFile(cmd *cobra.Command) string {
	file, _ := cmd.Flags().GetString("phones")
	return file
}

// phonesConfig loads the file that --phones names, and applies --server and --connect if cmd has them.
func phonesConfig(cmd *cobra.Command) (config phones.Config, err error) {
	if file := phonesFile(cmd); file != "" && file != phones.Local {
		config, err = phones.Load(file)
	}
	if servers, _ := cmd.Flags().GetStringSlice("server"); len(servers) > 0 {
		config.Servers = servers
	}
	more, _ := cmd.Flags().GetStringSlice("connect")
	config.Connect = append(config.Connect, more...)
	return config, err
}

// newCluster blames the flags for a fault in config, since its file was checked when it was loaded.
func newCluster(config phones.Config) (*phones.Cluster, error) {
	cluster, err := phones.New(config, nil)
	if err != nil {
		return nil, usageError{inFlagTerms(err)}
	}
	return cluster, nil
}

// openCluster returns the cluster that the flags describe. It has not yet looked for its phones.
func openCluster(cmd *cobra.Command) (*phones.Cluster, error) {
	config, err := phonesConfig(cmd)
	if err != nil {
		return nil, err
	}
	return newCluster(config)
}

// localPhones gives phones to the tasks of `run` and `alloc`. It does not run adb until a task needs a phone.
// The caller must call stop.
func localPhones(cmd *cobra.Command) (source runner.PhoneSource, stop func()) {
	return runner.LocalPhones(cmd.Context(), func() (*phones.Cluster, error) { return openCluster(cmd) })
}

func listPhones(cmd *cobra.Command, _ []string) error {
	cluster, err := openCluster(cmd)
	if err != nil {
		return err
	}
	// If one adb server does not answer, the phones of the others are listed all the same.
	findErr := cluster.Find(cmd.Context())
	list := cluster.List()
	if findErr != nil && len(list) == 0 {
		return findErr
	}
	text := report.Phones(list).Terminal()
	if len(list) == 0 {
		text = "There are no phones. Turn on USB debugging on one and plug it in, or give --connect HOST:PORT.\n"
	}
	for _, line := range cluster.Explain() {
		text += "\n" + line + "\n"
	}
	if err := printText(cmd, api.PhoneList{Phones: list}, text); err != nil {
		return err
	}
	return findErr
}
