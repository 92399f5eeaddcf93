package store

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// formatVersion is the on-disk format that this code reads and writes (docs/format.md).
const formatVersion = 1

const (
	identityFile = "store.json"
	lockFile     = "store.lock"
	logDir       = "log"
	historyDir   = "history"
)

// identity is written once, before anything else in the folder.
type identity struct {
	Format int    `json:"format"`
	ID     string `json:"id"`
	Epoch  int    `json:"epoch"`
}

// claimFolder locks dir, making it a store if it is not one yet.
func claimFolder(files vfs.FS, dir string, mustExist bool) (identity, io.Closer, error) {
	// A folder that is refused is left exactly as it was, so look before locking.
	if _, err := readIdentity(files, dir); errors.Is(err, ErrNoStore) && !mustExist {
		if err := makeDir(files, dir); err != nil {
			return identity{}, nil, err
		}
	} else if err != nil {
		return identity{}, nil, err
	}
	lock, err := files.Lock(files.PathJoin(dir, lockFile))
	if pathError := new(fs.PathError); errors.As(err, &pathError) {
		return identity{}, nil, err
	} else if err != nil {
		return identity{}, nil, ErrLocked
	}
	id, err := readIdentity(files, dir)
	if errors.Is(err, ErrNoStore) {
		id = identity{Format: formatVersion, ID: rand.Text(), Epoch: 1}
		err = writeIdentity(files, dir, id)
	}
	if err != nil {
		return identity{}, nil, errors.Join(err, lock.Close())
	}
	return id, lock, nil
}

func readIdentity(files vfs.FS, dir string) (identity, error) {
	var id identity
	file, err := files.Open(files.PathJoin(dir, identityFile))
	if errors.Is(err, fs.ErrNotExist) {
		if _, err := files.Stat(files.PathJoin(dir, historyDir)); err == nil {
			return id, fmt.Errorf("the folder has a %s but no %s: it is not a podtape store, or that file was lost", historyDir, identityFile)
		}
		return id, ErrNoStore
	} else if err != nil {
		return id, err
	}
	text, err := io.ReadAll(file)
	if err := errors.Join(err, file.Close()); err != nil {
		return id, err
	}
	// A newer format may change the other fields, so its number is heeded despite an error.
	err = json.Unmarshal(text, &id)
	switch {
	case id.Format > formatVersion:
		return id, fmt.Errorf("%w: it has format %d, and this one reads up to %d; upgrade podtape", ErrNewerFormat, id.Format, formatVersion)
	case err != nil || id.Format < 1 || id.ID == "":
		return id, fmt.Errorf("%w: %s does not give a format and an ID", ErrDamaged, identityFile)
	}
	return id, nil
}

func writeIdentity(files vfs.FS, dir string, id identity) error {
	path := files.PathJoin(dir, identityFile)
	file, err := files.Create(path+".new", vfs.WriteCategoryUnspecified)
	if err != nil {
		return err
	}
	if err := errors.Join(json.NewEncoder(file).Encode(id), file.Sync(), file.Close()); err != nil {
		return err
	}
	if err := files.Rename(path+".new", path); err != nil {
		return err
	}
	return syncDir(files, dir)
}

// makeDir creates dir and its missing parents so that they survive a power cut.
func makeDir(files vfs.FS, dir string) error {
	if _, err := files.Stat(dir); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	parent := files.PathDir(dir)
	if parent != dir {
		if err := makeDir(files, parent); err != nil {
			return err
		}
	}
	if err := files.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	return syncDir(files, parent)
}

func syncDir(files vfs.FS, dir string) error {
	folder, err := files.OpenDir(dir)
	if err != nil {
		return err
	}
	return errors.Join(folder.Sync(), folder.Close())
}
