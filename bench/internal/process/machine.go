package process

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"time"

	"github.com/podtape/podtape/bench/internal/report"
)

// DiskBytes sums the sizes of all files in a data folder but the NATS stream's.
func DiskBytes(dir string) (total int64, err error) {
	err = filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if path == filepath.Join(dir, "nats") {
			return fs.SkipDir
		}
		if err != nil || entry.IsDir() {
			return err
		}
		info, err := entry.Info()
		if err == nil {
			total += info.Size()
		} else if errors.Is(err, fs.ErrNotExist) {
			return nil // An open store has just deleted it.
		}
		return err
	})
	return total, err
}

// Version returns the first line that a program prints for an argument.
func Version(ctx context.Context, program, argument string) (string, error) {
	output, err := exec.CommandContext(ctx, program, argument).Output()
	if err != nil {
		return "", fmt.Errorf("run %s %s: %w", program, argument, err)
	}
	line, _, _ := strings.Cut(string(output), "\n")
	return line, nil
}

// Hardware describes the machine, and the disk under a folder.
func Hardware(dir string) (string, error) {
	processors, noProcessors := os.ReadFile("/proc/cpuinfo")
	memory, noMemory := os.ReadFile("/proc/meminfo")
	kernel, noKernel := os.ReadFile("/proc/sys/kernel/osrelease")
	syncs, noSyncs := timeSyncs(dir)
	if err := errors.Join(noProcessors, noMemory, noKernel, noSyncs); err != nil {
		return "", err
	}
	model := runtime.GOARCH
	for line := range strings.Lines(string(processors)) {
		if name, value, _ := strings.Cut(line, ":"); strings.TrimSpace(name) == "model name" {
			model = strings.TrimSpace(value)
		}
	}
	var kib float64
	if _, err := fmt.Sscanf(string(memory), "MemTotal: %f", &kib); err != nil {
		return "", err
	}
	return fmt.Sprintf("%d cores (%s), %.0f GiB of memory, Linux %s; a 4 KiB append and fsync takes %s ms",
		runtime.NumCPU(), model, kib/(1<<20), strings.TrimSpace(string(kernel)), report.Number(syncs.Median())), nil
}

func timeSyncs(dir string) (times report.Samples, err error) {
	file, err := os.CreateTemp(dir, "sync-")
	if err != nil {
		return nil, err
	}
	for i := 0; i < 100 && err == nil; i++ {
		began := time.Now()
		_, err = file.Write(make([]byte, 4096))
		err = errors.Join(err, file.Sync())
		times.AddDuration(time.Since(began))
	}
	return times, errors.Join(err, file.Close(), os.Remove(file.Name()))
}
