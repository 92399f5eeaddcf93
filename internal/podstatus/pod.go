// Package podstatus reads what a pod's JSON says about its health, and gives
// the columns that kubectl prints for it.
package podstatus

import (
	"time"

	"github.com/tidwall/gjson"
)

// Pod is the part of a pod that podtape interprets. A field that is missing,
// null or of the wrong type is left zero.
type Pod struct {
	Metadata
	Node string
	// The containers that the spec declares.
	Init, Regular, Ephemeral []Declared

	Phase, Reason, Message string
	IP, NominatedNode      string
	Conditions             []Condition
	// The containers that the status reports, in its own order.
	InitStatuses, RegularStatuses, EphemeralStatuses []Container
}

// Declared is a container in a pod's spec.
type Declared struct {
	Name string
	// Restartable makes an init container a sidecar.
	Restartable bool
}

// Condition is an entry of status.conditions.
type Condition struct{ Type, Status, Reason, Message string }

// True reports whether the condition holds.
func (c Condition) True() bool { return c.Status == "True" }

// Container is a container's status.
type Container struct {
	Name, Image    string
	Ready, Started bool
	Restarts       int
	State, Last    State
}

// The values of State.Name.
const (
	Waiting    = "waiting"
	Running    = "running"
	Terminated = "terminated"
)

// State is a container's state or lastState. Name is empty if there is none.
type State struct {
	Name, Reason, Message string
	ExitCode, Signal      int
	StartedAt, FinishedAt time.Time
}

// Condition returns the condition of a type, or a zero one.
func (p *Pod) Condition(conditionType string) Condition {
	for _, condition := range p.Conditions {
		if condition.Type == conditionType {
			return condition
		}
	}
	return Condition{}
}

// Finished reports whether the phase is a terminal one.
func (p *Pod) Finished() bool { return p.Phase == "Succeeded" || p.Phase == "Failed" }

// Read reads a pod in place: its strings share object's memory, which must not change while they are in use.
func Read(object []byte) *Pod {
	pod := new(Pod)
	for key, value := range Parse(object).ForEach {
		switch key.Str {
		case "metadata":
			pod.Metadata = ReadMetadata(value)
		case "spec":
			pod.readSpec(value)
		case "status":
			pod.readStatus(value)
		}
	}
	return pod
}

func (p *Pod) readSpec(spec gjson.Result) {
	for key, value := range spec.ForEach {
		switch key.Str {
		case "nodeName":
			p.Node = value.Str
		case "initContainers":
			p.Init = list(value, func(container gjson.Result) Declared {
				return Declared{container.Get("name").Str, container.Get("restartPolicy").Str == "Always"}
			})
		case "containers":
			p.Regular = list(value, readName)
		case "ephemeralContainers":
			p.Ephemeral = list(value, readName)
		}
	}
}

func readName(container gjson.Result) Declared { return Declared{Name: container.Get("name").Str} }

func (p *Pod) readStatus(status gjson.Result) {
	for key, value := range status.ForEach {
		switch key.Str {
		case "phase":
			p.Phase = value.Str
		case "reason":
			p.Reason = value.Str
		case "message":
			p.Message = value.Str
		case "podIP":
			p.IP = value.Str
		case "nominatedNodeName":
			p.NominatedNode = value.Str
		case "conditions":
			p.Conditions = list(value, readCondition)
		case "initContainerStatuses":
			p.InitStatuses = list(value, readContainer)
		case "containerStatuses":
			p.RegularStatuses = list(value, readContainer)
		case "ephemeralContainerStatuses":
			p.EphemeralStatuses = list(value, readContainer)
		}
	}
}

func readCondition(object gjson.Result) (condition Condition) {
	for key, value := range object.ForEach {
		switch key.Str {
		case "type":
			condition.Type = value.Str
		case "status":
			condition.Status = value.Str
		case "reason":
			condition.Reason = value.Str
		case "message":
			condition.Message = value.Str
		}
	}
	return condition
}

func readContainer(object gjson.Result) (container Container) {
	for key, value := range object.ForEach {
		switch key.Str {
		case "name":
			container.Name = value.Str
		case "image":
			container.Image = value.Str
		case "ready":
			container.Ready = value.Type == gjson.True
		case "started":
			container.Started = value.Type == gjson.True
		case "restartCount":
			container.Restarts = Int(value)
		case "state":
			container.State = readState(value)
		case "lastState":
			container.Last = readState(value)
		}
	}
	return container
}

func readState(object gjson.Result) (state State) {
	for name, detail := range object.ForEach {
		if !detail.IsObject() || name.Str != Waiting && name.Str != Running && name.Str != Terminated {
			continue
		}
		state = State{Name: name.Str}
		for key, value := range detail.ForEach {
			switch key.Str {
			case "reason":
				state.Reason = value.Str
			case "message":
				state.Message = value.Str
			case "exitCode":
				state.ExitCode = Int(value)
			case "signal":
				state.Signal = Int(value)
			case "startedAt":
				state.StartedAt = Time(value)
			case "finishedAt":
				state.FinishedAt = Time(value)
			}
		}
	}
	return state
}
