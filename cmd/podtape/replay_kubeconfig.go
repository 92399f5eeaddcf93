package main

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"regexp"
	"strings"
)

const replayContext = "podtape-replay"

var (
	serverLine = regexp.MustCompile(`server: (\S+)`)
	plainWord  = regexp.MustCompile(`^[\w./:-]+$`)
)

// writeReplayKubeconfig writes to a new temporary file if path is empty. Only
// the user may read it, since a replay's ID is all that it takes to control it.
func writeReplayKubeconfig(path, serverURL string) (string, error) {
	text := kubeconfigFor(replayContext, serverURL)
	if path != "" {
		if err := checkReplaceable(path); err != nil {
			return path, err
		}
		return path, os.WriteFile(path, text, 0o600)
	}
	file, err := os.CreateTemp("", "podtape-replay-*.yaml")
	if err != nil {
		return "", err
	}
	_, err = file.Write(text)
	return file.Name(), errors.Join(err, file.Close())
}

// checkReplaceable keeps --kubeconfig-out ~/.kube/config from destroying someone's credentials.
func checkReplaceable(path string) error {
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() || info.Size() == 0 {
		return nil //nolint:nilerr // There is nothing to lose, and the write reports any fault.
	}
	old, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	if server := serverLine.FindSubmatch(old); server == nil || !bytes.Equal(old, kubeconfigFor(replayContext, string(server[1]))) {
		return fmt.Errorf("--kubeconfig-out: %s holds something other than a replay's kubeconfig; name another file, or remove it", path)
	}
	return nil
}

// shellWord quotes text for a command that the user will paste.
func shellWord(text string) string {
	if plainWord.MatchString(text) {
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}
