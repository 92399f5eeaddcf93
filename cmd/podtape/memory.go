package main

import (
	"os"
	"runtime/debug"
)

// gcPercent is lower than Go's 100 since most of the heap is caches of fixed size.
// They hold few pointers, so a collection is quick, and to double them would be waste.
const gcPercent = 40

func tuneCollector() {
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(gcPercent)
	}
}
