package main

import (
	"fmt"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/simdc/deviceflow/sim/python"
)

func newCommand() *cobra.Command {
	var module bool
	cmd := &cobra.Command{
		Use:   "new [FOLDER]",
		Short: "Write a task and a model in Python, to run as they are and then change",
		Long: `Write task.yaml, model.py and labels.csv into a folder, or else into the present one. The model is a small
neural network, which needs python3 and NumPy. No file is ever overwritten.`,
		Example: "  deviceflow new study && deviceflow run study/task.yaml\n  deviceflow new --module > deviceflow.py",
		Args:    cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			switch {
			case module && len(args) > 0:
				return usagef("--module prints the module, and takes no folder")
			case module:
				_, err := cmd.OutOrStdout().Write(python.Module)
				return err
			case len(args) > 0:
				return writeNewTask(cmd, args[0])
			default:
				return writeNewTask(cmd, ".")
			}
		},
	}
	cmd.Flags().BoolVar(&module, "module", false, "print the Python module that models import, for an editor or a type checker")
	return cmd
}

func writeNewTask(cmd *cobra.Command, dir string) error {
	names, err := python.NewTask(dir)
	if err != nil {
		return err
	}
	_, err = fmt.Fprintf(cmd.OutOrStdout(), "Wrote %s. With python3 and NumPy installed, run:\n\n  deviceflow run %s\n",
		strings.Join(names, ", "), filepath.Join(dir, python.TaskName))
	return err
}
