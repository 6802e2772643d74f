package main

import (
	"fmt"

	"github.com/urfave/cli/v2"

	"github.com/gpuwrap/gpuwrap/internal/analysis/runs"
	"github.com/gpuwrap/gpuwrap/internal/base/cmdline"
	"github.com/gpuwrap/gpuwrap/internal/base/text"
	"github.com/gpuwrap/gpuwrap/internal/report"
	"github.com/gpuwrap/gpuwrap/internal/report/publish"
	"github.com/gpuwrap/gpuwrap/internal/transfer/mlflow"
)

func publishCommand() *cli.Command {
	return &cli.Command{
		Name: "publish", Usage: "add a run's verdict, findings, curves and page to MLflow",
		ArgsUsage: "mlflow [RUN]", Action: publishRun,
		Description: "MLFLOW_TRACKING_URI names the server, " +
			"and MLflow's other variables the login and the experiment.\n" +
			"The results go to the run in MLFLOW_RUN_ID, here or in the job's environment, or else to a new one.\n" +
			"Publishing again adds nothing twice.",
		Flags: []cli.Flag{dirFlag(), siteFlag()},
	}
}

func publishRun(c *cli.Context) error {
	if c.Args().First() != "mlflow" || c.NArg() > 2 {
		return cmdline.Usagef("publish takes a tracker and one run: gpureport publish mlflow [RUN]")
	}
	client, err := mlflow.New()
	if err != nil {
		return cmdline.Usagef("%w", err)
	}
	if client.Exposed {
		warn("the login crosses the network unencrypted; use https:// unless the network is your own")
	}
	results, err := readForMLflow(c)
	if err != nil {
		return err
	}
	outcome, err := client.Publish(c.Context, results)
	if outcome.LacksJobsRun {
		warn(fmt.Sprintf("this server lacks the job's MLflow run %q, so the results get their own", results.JobsRun))
	}
	if err != nil {
		return fmt.Errorf("MLflow: %w; the data stays here, and publishing again adds only what is missing", err)
	}
	status := "is up to date"
	if outcome.Changed {
		status = "is published"
	}
	_, err = fmt.Println(text.Printable(results.RunID + " " + status + " at " + outcome.URL))
	return err
}

func readForMLflow(c *cli.Context) (results *mlflow.Results, err error) {
	limits := loadSite(c).Thresholds
	err = withReader(c, func(catalog *runs.Catalog, reader *report.Reader) error {
		find := catalog.Latest
		if c.NArg() == 2 {
			find = func() (*runs.Run, error) { return findRun(c, catalog, c.Args().Get(1)) }
		}
		run, err := find()
		if err != nil {
			return err
		}
		results, err = publish.ForMLflow(reader, run, limits)
		return err
	})
	return results, err
}
