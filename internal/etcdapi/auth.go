package etcdapi

import (
	"context"
	"slices"
	"strings"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	"google.golang.org/grpc/metadata"
)

// Authenticate takes the token as the password of any user. It hands the same
// token back, so there is no session to keep, and a restart logs nobody out.
func (s *server) Authenticate(_ context.Context, request *pb.AuthenticateRequest) (*pb.AuthenticateResponse, error) {
	switch guard := s.options.Guard; {
	case !guard.NeedsToken():
		return nil, rpctypes.ErrGRPCAuthNotEnabled // clientv3 then goes on without.
	case !guard.Admits(request.Password):
		return nil, rpctypes.ErrGRPCAuthFailed
	}
	return &pb.AuthenticateResponse{Header: s.header(s.history.Info().Revision), Token: request.Password}, nil
}

// checkToken refuses with the errors on which clientv3 authenticates again.
func (s *server) checkToken(ctx context.Context, method string) error {
	if !s.options.Guard.NeedsToken() || method == pb.Auth_Authenticate_FullMethodName {
		return nil
	}
	tokens := slices.Concat(
		metadata.ValueFromIncomingContext(ctx, rpctypes.TokenFieldNameGRPC),
		metadata.ValueFromIncomingContext(ctx, rpctypes.TokenFieldNameSwagger),
	)
	switch {
	case len(tokens) == 0:
		return rpctypes.ErrGRPCUserEmpty
	case !s.options.Guard.Admits(strings.TrimPrefix(tokens[0], "Bearer ")):
		return rpctypes.ErrGRPCInvalidAuthToken
	}
	return nil
}
