package query

type pageAPI interface{}
