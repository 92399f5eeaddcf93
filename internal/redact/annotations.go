package redact

import "github.com/podtape/podtape/internal/kubejson"

// lastAppliedAnnotation repeats the whole object, whose own fields show what changed.
const lastAppliedAnnotation = kubejson.LastApplied

// wellKnown is the annotations that hold only a number, a time, a name or a
// fixed word. No prefix is safe: kubernetes.io/change-cause holds a command line.
var wellKnown = map[string]bool{
	"batch.kubernetes.io/cronjob-scheduled-timestamp":        true,
	"batch.kubernetes.io/job-completion-index":               true,
	"batch.kubernetes.io/job-index-failure-count":            true,
	"cluster-autoscaler.kubernetes.io/safe-to-evict":         true,
	"controller.kubernetes.io/pod-deletion-cost":             true,
	"cronjob.kubernetes.io/instantiate":                      true,
	"deployment.kubernetes.io/desired-replicas":              true,
	"deployment.kubernetes.io/max-replicas":                  true,
	"deployment.kubernetes.io/revision":                      true,
	"deployment.kubernetes.io/revision-history":              true,
	"deprecated.daemonset.template.generation":               true,
	"endpoints.kubernetes.io/last-change-trigger-time":       true,
	"ingressclass.kubernetes.io/is-default-class":            true,
	"kubectl.kubernetes.io/default-container":                true,
	"kubectl.kubernetes.io/restartedAt":                      true,
	"kubernetes.io/config.hash":                              true,
	"kubernetes.io/config.mirror":                            true,
	"kubernetes.io/config.seen":                              true,
	"kubernetes.io/config.source":                            true,
	"kubernetes.io/ingress.class":                            true,
	"meta.helm.sh/release-name":                              true,
	"meta.helm.sh/release-namespace":                         true,
	"node.alpha.kubernetes.io/ttl":                           true,
	"pv.kubernetes.io/bind-completed":                        true,
	"pv.kubernetes.io/bound-by-controller":                   true,
	"pv.kubernetes.io/provisioned-by":                        true,
	"storageclass.kubernetes.io/is-default-class":            true,
	"volume.beta.kubernetes.io/storage-class":                true,
	"volume.kubernetes.io/selected-node":                     true,
	"volume.kubernetes.io/storage-provisioner":               true,
	"volumes.kubernetes.io/controller-managed-attach-detach": true,
}
