package httpapi

func (s *server) addUpkeep() {}
