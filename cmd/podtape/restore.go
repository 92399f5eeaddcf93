package main

import (
	"bufio"
	"compress/gzip"
	"context"
	"io"
	"log/slog"
	"os"

	"github.com/klauspost/compress/zstd"
	"github.com/spf13/cobra"

	"github.com/podtape/podtape/store"
)

func restoreCommand() *cobra.Command {
	var q question
	command := &cobra.Command{
		Use:   "restore FILE --data FOLDER",
		Short: "Make a store from a backup, and verify it",
		Long: `Make a store from what "podtape backup" wrote; - is standard input. The folder must be
empty or absent, and stays so if the backup is cut short or damaged.

The store gets a new epoch, since the revisions after the backup will be given to other events.`,
		Example: `  podtape restore prod.backup --data ./history`,
		Args:    cobra.ExactArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			if err := restore(command.Context(), args[0], q.source.data); err != nil {
				return err
			}
			note("Restored into %s.", q.source.data)
			return verify(command.Context(), &q)
		},
	}
	command.Flags().StringVar(&q.source.data, "data", "", "make the store in this `folder`")
	_ = command.MarkFlagRequired("data") // It fails only for an unknown flag.
	return command
}

func restore(ctx context.Context, path, dir string) (err error) {
	file := os.Stdin
	if path != "-" {
		if file, err = os.Open(path); err != nil {
			return err
		}
		defer file.Close() //nolint:errcheck // It was only read.
	} else if isTerminal(file) {
		return misuse("standard input is a terminal: name a file, or redirect one")
	}
	backup, err := uncompressed(bufio.NewReader(file))
	if err != nil {
		return err
	}
	defer backup.Close() //nolint:errcheck // A backup has checksums of its own.
	return store.Restore(ctx, backup, dir, store.RestoreOptions{Logger: newLogger(slog.LevelWarn)})
}

// uncompressed undoes what backup does for a name that ends in .gz or .zst.
func uncompressed(in *bufio.Reader) (io.ReadCloser, error) {
	switch start, _ := in.Peek(2); string(start) { // An error comes again with the next read.
	case "\x1f\x8b":
		return gzip.NewReader(in)
	case "\x28\xb5":
		unpacker, err := zstd.NewReader(in)
		if err != nil {
			return nil, err
		}
		return unpacker.IOReadCloser(), nil
	}
	return io.NopCloser(in), nil
}
