node --print 'process.versions.v8.split("-")[0]'
