package main

import (
	"compress/gzip"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/klauspost/compress/zstd"
	"github.com/spf13/cobra"

	"github.com/podtape/podtape/internal/query"
)

func exportCommand() *cobra.Command {
	var q question
	var path string
	command := &cobra.Command{
		Use:   "export",
		Short: "Write the history, or part of it, as a recording",
		Long: `Write a recording: one JSON event a line, which import and -f read. With --from, it
opens with the state at that moment.

` + momentHelp,
		Example: `  podtape export > all.ndjson
  podtape export -n shop --from 03:00 --to 03:30 --out night.tape`,
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			return q.ask(command.Context(), func(history query.API) error {
				picked := q.picked.selection()
				request := query.ExportRequest{Namespace: picked.Namespace, LabelSelector: picked.LabelSelector, Window: q.moments.window()}
				write := func(out io.Writer) error { return history.Export(command.Context(), request, out) }
				if path == "" || path == "-" {
					return write(dataWriter())
				}
				return saveAs(path, write)
			})
		},
	}
	q.source.register(command)
	q.picked.registerLabels(command)
	q.moments.registerWindow(command)
	command.Flags().StringVar(&path, "out", "", "write to this `file`; .tape and .zst are compressed with zstd, .gz with gzip")
	return command
}

// saveAs replaces a file only once all of it is written.
func saveAs(path string, write func(io.Writer) error) error {
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		// A pipe or a device is written to, never replaced.
		file, err := os.OpenFile(path, os.O_WRONLY, 0)
		if err != nil {
			return err
		}
		return errors.Join(compress(file, path, write), file.Close())
	}
	file, err := os.CreateTemp(filepath.Dir(path), filepath.Base(path)+".part-")
	if err != nil {
		return err
	}
	if err = errors.Join(compress(file, path, write), file.Sync(), file.Close()); err == nil {
		err = os.Rename(file.Name(), path)
	}
	if err != nil {
		return errors.Join(err, os.Remove(file.Name()))
	}
	return nil
}

func compress(file io.Writer, path string, write func(io.Writer) error) (err error) {
	var packer io.WriteCloser
	switch strings.ToLower(filepath.Ext(path)) {
	case ".gz":
		packer = gzip.NewWriter(file)
	case ".tape", ".zst":
		if packer, err = zstd.NewWriter(file, zstd.WithEncoderLevel(zstd.SpeedBetterCompression)); err != nil {
			return err
		}
	default:
		return write(file)
	}
	return errors.Join(write(packer), packer.Close())
}
