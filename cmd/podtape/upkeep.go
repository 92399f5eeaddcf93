package main

import (
	"github.com/spf13/cobra"

	"github.com/podtape/podtape/internal/app"
)

func registerUpkeep(*cobra.Command, *app.UpkeepOptions) {}

func upkeepCommands() []*cobra.Command {
	return []*cobra.Command{statusCommand(), rebuildCommand(), versionCommand()}
}
