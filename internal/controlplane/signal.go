package controlplane

import "os"

// Signal sends a signal, such as one that pauses the program.
func (p *Process) Signal(signal os.Signal) error { return p.explain(p.command.Process.Signal(signal)) }
