// Holds our declarations of libcurl's interface against its own header.
#include "http/libcurl.h"

#include <curl/curl.h>

#include <cstddef>

namespace turboloader::http::curl {

#define SAME(ours, theirs) static_assert(static_cast<int>(ours) == static_cast<int>(theirs))

SAME(kNetrc, CURLOPT_NETRC);
SAME(kSslVerifyPeer, CURLOPT_SSL_VERIFYPEER);
SAME(kSslVerifyHost, CURLOPT_SSL_VERIFYHOST);
SAME(kHttpVersion, CURLOPT_HTTP_VERSION);
SAME(kBufferSize, CURLOPT_BUFFERSIZE);
SAME(kNoSignal, CURLOPT_NOSIGNAL);
SAME(kConnectTimeoutMs, CURLOPT_CONNECTTIMEOUT_MS);
SAME(kPathAsIs, CURLOPT_PATH_AS_IS);
SAME(kSuppressConnectHeaders, CURLOPT_SUPPRESS_CONNECT_HEADERS);
SAME(kWriteData, CURLOPT_WRITEDATA);
SAME(kUrl, CURLOPT_URL);
SAME(kProxy, CURLOPT_PROXY);
SAME(kUserAgent, CURLOPT_USERAGENT);
SAME(kHttpHeader, CURLOPT_HTTPHEADER);
SAME(kSslCert, CURLOPT_SSLCERT);
SAME(kHeaderData, CURLOPT_HEADERDATA);
SAME(kCookieFile, CURLOPT_COOKIEFILE);
SAME(kCaInfo, CURLOPT_CAINFO);
SAME(kSslKey, CURLOPT_SSLKEY);
SAME(kCaPath, CURLOPT_CAPATH);
SAME(kShare, CURLOPT_SHARE);
SAME(kWriteFunction, CURLOPT_WRITEFUNCTION);
SAME(kHeaderFunction, CURLOPT_HEADERFUNCTION);

SAME(kMaxConnects, CURLMOPT_MAXCONNECTS);
SAME(kSocketData, CURLMOPT_SOCKETDATA);
SAME(kTimerData, CURLMOPT_TIMERDATA);
SAME(kSocketFunction, CURLMOPT_SOCKETFUNCTION);
SAME(kTimerFunction, CURLMOPT_TIMERFUNCTION);

SAME(kOk, CURLE_OK);
SAME(kUnsupportedProtocol, CURLE_UNSUPPORTED_PROTOCOL);
SAME(kUrlMalformed, CURLE_URL_MALFORMAT);
SAME(kPartialFile, CURLE_PARTIAL_FILE);
SAME(kOutOfMemory, CURLE_OUT_OF_MEMORY);
SAME(kTimedOut, CURLE_OPERATION_TIMEDOUT);
SAME(kSslCertProblem, CURLE_SSL_CERTPROBLEM);
SAME(kPeerFailedVerification, CURLE_PEER_FAILED_VERIFICATION);
SAME(kSslCaCertBadFile, CURLE_SSL_CACERT_BADFILE);

SAME(kInfoRedirectUrl, CURLINFO_REDIRECT_URL);
SAME(kGlobalDefault, CURL_GLOBAL_DEFAULT);
SAME(kHttpVersion11, CURL_HTTP_VERSION_1_1);
SAME(kShareOptionShare, CURLSHOPT_SHARE);
SAME(kLockDataCookie, CURL_LOCK_DATA_COOKIE);
SAME(kLockDataSslSession, CURL_LOCK_DATA_SSL_SESSION);
SAME(kSocketTimeout, CURL_SOCKET_TIMEOUT);
SAME(kIn, CURL_POLL_IN);
SAME(kIn, CURL_CSELECT_IN);
SAME(kOut, CURL_POLL_OUT);
SAME(kOut, CURL_CSELECT_OUT);
SAME(kRemoveOrError, CURL_POLL_REMOVE);
SAME(kRemoveOrError, CURL_CSELECT_ERR);

static_assert(sizeof(Message) == sizeof(CURLMsg));
static_assert(offsetof(Message, easy) == offsetof(CURLMsg, easy_handle));
static_assert(offsetof(Message, result) == offsetof(CURLMsg, data));

}  // namespace turboloader::http::curl
