package main

import (
	"errors"
	"os"
	"os/exec"
	"strings"
	"testing"
)

func TestExitCodes(t *testing.T) {
	for arguments, want := range map[string]int{
		"version":                             0,
		"get pods --data missing":             exitFailure,
		"import missing.json --data new":      exitFailure,
		"frobnicate":                          exitMisuse,
		"get --data missing":                  exitMisuse,
		"get pods --data a -f b":              exitMisuse,
		"get pods --data missing --at soon":   exitMisuse,
		"get pods --data missing --tz Mars":   exitMisuse,
		"get pods --data missing -o xml":      exitMisuse,
		"get pods --data missing --frob":      exitMisuse,
		"get pods/a b --data missing":         exitMisuse,
		"diff pods --data missing":            exitMisuse,
		"import missing.json --data=":         exitMisuse,
		"get pods --data=":                    exitMisuse,
		"serve --no-record --resources pods":  exitMisuse,
		"serve --no-record --cluster-name ..": exitMisuse,
	} {
		// testscript.Main has put this test's own binary on PATH under that name.
		command := exec.CommandContext(t.Context(), "podtape", strings.Fields(arguments)...)
		command.Dir, command.Env = t.TempDir(), append(os.Environ(), "PODTAPE_URL=unset://")
		output, err := command.CombinedOutput()
		if err != nil && !errors.As(err, new(*exec.ExitError)) {
			t.Fatal(err)
		}
		if got := command.ProcessState.ExitCode(); got != want {
			t.Errorf("podtape %s: exit %d, want %d\n%s", arguments, got, want, output)
		}
	}
}
