#pragma STDC FP_CONTRACT OFF
#include <metal_stdlib>
#include <metal_math>
#include <metal_texture>
using namespace metal;
struct Constants_0
{
    ulong arguments_0;
    int variant_0;
    int slice_0;
    int grid_x_0;
    int grid_z_0;
};
struct KernelContext_0
{
    Constants_0 constant* constants_0;
    array<array<uint4, int(80)>, int(16)> threadgroup* queries_0;
    uint _S1;
    array<array<float, int(16)>, int(16)> threadgroup* subgroup_tops_0;
    uint _S2;
    array<array<float, int(64)>, int(16)> threadgroup* weights_0;
};
float or_else_0(float device* numbers_0, int index_0, float absent_0, KernelContext_0 thread* kernelContext_0)
{
    bool _S3 = numbers_0 != nullptr;
    float device* _S4;
    if(_S3)
    {
        _S4 = numbers_0 + index_0;
    }
    else
    {
        _S4 = (float device*)kernelContext_0->constants_0->arguments_0;
    }
    float number_0 = *_S4;
    float _S5;
    if(_S3)
    {
        _S5 = number_0;
    }
    else
    {
        _S5 = absent_0;
    }
    return _S5;
}
float2 f16tof32_0(uint2 value_0)
{
    thread float2 result_0;
    int i_0 = int(0);
    for(;;)
    {
        if(i_0 < int(2))
        {
        }
        else
        {
            break;
        }
        result_0[i_0] = (as_type<half>((ushort)((value_0[i_0]))));
        i_0 = i_0 + int(1);
    }
    return result_0;
}
struct Tile_0
{
    int cache_head_0;
    int first_head_0;
    int heads_0;
    int first_0;
    int count_0;
    int first_row_0;
    int first_position_0;
    int table_0;
};
Tile_0 Tile_x24init_0(int cache_head_1, int first_head_1, int heads_1, int first_1, int count_1, int first_row_1, int first_position_1, int table_1)
{
    thread Tile_0 _S6;
    (&_S6)->cache_head_0 = cache_head_1;
    (&_S6)->first_head_0 = first_head_1;
    (&_S6)->heads_0 = heads_1;
    (&_S6)->first_0 = first_1;
    (&_S6)->count_0 = count_1;
    (&_S6)->first_row_0 = first_row_1;
    (&_S6)->first_position_0 = first_position_1;
    (&_S6)->table_0 = table_1;
    return _S6;
}
int Tile_token_0(const Tile_0 thread* this_0, int query_0)
{
    int _S7 = (this_0->first_0 + query_0) / this_0->heads_0;
    return _S7;
}
int Tile_position_0(const Tile_0 thread* this_1, int query_1)
{
    int _S8 = this_1->first_position_0;
    int _S9 = Tile_token_0(this_1, query_1);
    return _S8 + _S9;
}
int first_visible_0(int position_0, int window_0)
{
    int _S10;
    if(window_0 > int(0))
    {
        _S10 = max(position_0 + int(1) - window_0, int(0));
    }
    else
    {
        _S10 = int(0);
    }
    return _S10;
}
int parts_of_0(int total_0, int size_0)
{
    int _S11 = (total_0 + size_0 - int(1)) / size_0;
    return _S11;
}
struct RowInfo_0
{
    int position_1;
    array<int, int(2)> tables_0;
    int source_0;
    int token_0;
};
struct SnapshotInfo_0
{
    int tokens_0;
    ulong slot_0;
};
struct SpanInfo_0
{
    int first_row_2;
    int tokens_1;
    int position_2;
    int snapshot_count_0;
    SnapshotInfo_0 device* snapshots_0;
    ulong slot_1;
};
struct List_0
{
    SpanInfo_0 device* at_0;
    int count_2;
};
struct KvSplit_0
{
    int row_0;
    int position_3;
    int table_2;
    int split_0;
    int first_2;
    int count_3;
};
struct List_1
{
    KvSplit_0 device* at_0;
    int count_2;
};
struct QueryRun_0
{
    int first_row_3;
    int tokens_2;
};
struct List_2
{
    QueryRun_0 device* at_0;
    int count_2;
};
struct Batch_0
{
    int count_4;
    int top_k_0;
    RowInfo_0 device* rows_0;
    ulong device* pages_0;
    List_0 spans_0;
    array<List_1, int(2)> splits_0;
    List_2 runs_0;
};
struct Queries_0
{
    ushort device* data_0;
    int heads_2;
};
struct CacheArgs_0
{
    long offset_0;
    int head_bytes_0;
    int width_0;
    int blocks_0;
    bool bytes_0;
    bool latent_0;
};
struct Rows_0
{
    float device* data_1;
    long stride_0;
};
struct Inputs_0
{
    ulong data_2;
    int first_column_0;
    int columns_0;
    bool halves_0;
    int heads_3;
};
struct Output_0
{
    Rows_0 rows_1;
    Inputs_0 inputs_0;
};
struct AttentionArgs_0
{
    Batch_0 device* batch_0;
    int table_3;
    int window_1;
    int group_0;
    Queries_0 queries_1;
    float score_cap_0;
    float device* sinks_0;
    CacheArgs_0 keys_0;
    CacheArgs_0 values_0;
    float device* partial_0;
    int device* arrivals_0;
    Output_0 out_0;
};
bool find_work_0(AttentionArgs_0 device* args_0, int3 block_0, int index_1, Tile_0 thread* tile_0, int2 thread* splits_1, KernelContext_0 thread* kernelContext_1)
{
    *tile_0 = Tile_x24init_0(int(0), int(0), int(0), int(0), int(0), int(0), int(0), int(0));
    *splits_1 = int2(int(0)) ;
    int group_1 = args_0->group_0;
    if((kernelContext_1->constants_0->variant_0) == int(0))
    {
        int _S12 = block_0.x;
        bool _S13;
        if(index_1 > _S12)
        {
            _S13 = true;
        }
        else
        {
            _S13 = (block_0.y) >= ((&args_0->batch_0->runs_0)->count_2);
        }
        if(_S13)
        {
            return false;
        }
        QueryRun_0 device* _S14 = (&args_0->batch_0->runs_0)->at_0 + block_0.y;
        QueryRun_0 run_0 = *_S14;
        RowInfo_0 device* info_0 = args_0->batch_0->rows_0 + (*_S14).first_row_3;
        int head_tiles_0 = int(64) * group_1 / int(16);
        int cache_head_2 = _S12 / head_tiles_0;
        int _S15 = _S12 % head_tiles_0;
        int first_3 = _S15 * int(16);
        Tile_0 _S16 = Tile_x24init_0(cache_head_2, cache_head_2 * group_1, group_1, first_3, min(run_0.tokens_2 * group_1 - first_3, int(16)), run_0.first_row_3, info_0->position_1, info_0->tables_0[args_0->table_3]);
        *tile_0 = _S16;
        thread Tile_0 _S17 = _S16;
        int _S18 = Tile_position_0(&_S17, int(0));
        int _S19 = first_visible_0(_S18, args_0->window_1);
        int _S20 = tile_0->count_0 - int(1);
        thread Tile_0 _S21 = _S16;
        int _S22 = Tile_position_0(&_S21, _S20);
        int2 _S23 = int2(_S19, _S22) / int2(int(512)) ;
        *splits_1 = _S23;
        if((tile_0->count_0) > int(0))
        {
            _S13 = (tile_0->first_head_0) < ((&args_0->queries_1)->heads_2);
        }
        else
        {
            _S13 = false;
        }
        return _S13;
    }
    if(index_1 >= ((&args_0->batch_0->splits_0[args_0->table_3])->count_2))
    {
        return false;
    }
    KvSplit_0 split_1 = *((&args_0->batch_0->splits_0[args_0->table_3])->at_0 + index_1);
    int group_tiles_0 = parts_of_0(group_1, int(8));
    int _S24 = block_0.y;
    int cache_head_3 = _S24 / group_tiles_0;
    int _S25 = _S24 % group_tiles_0;
    int first_4 = _S25 * int(8);
    *tile_0 = Tile_x24init_0(cache_head_3, cache_head_3 * group_1, group_1, first_4, min(group_1 - first_4, int(8)), split_1.row_0, split_1.position_3, split_1.table_2);
    int2 _S26;
    if((kernelContext_1->constants_0->variant_0) == int(1))
    {
        _S26 = int2(split_1.split_0) ;
    }
    else
    {
        int _S27;
        if(index_1 == (split_1.first_2))
        {
            _S27 = split_1.count_3 - int(1);
        }
        else
        {
            _S27 = int(-1);
        }
        _S26 = int2(int(0), _S27);
    }
    *splits_1 = _S26;
    return true;
}
struct Partial_0
{
    float largest_0;
    float total_1;
    float2 sums_0;
};
Partial_0 Partial_x24init_0(float largest_1, float total_2, float2 sums_1)
{
    thread Partial_0 _S28;
    (&_S28)->largest_0 = largest_1;
    (&_S28)->total_1 = total_2;
    (&_S28)->sums_0 = sums_1;
    return _S28;
}
int Tile_head_0(const Tile_0 thread* this_2, int query_2)
{
    int _S29 = this_2->first_head_0;
    int _S30 = (this_2->first_0 + query_2) % this_2->heads_0;
    return _S29 + _S30;
}
struct Worker_0
{
    AttentionArgs_0 device* args_1;
    Tile_0 tile_1;
    int warp_0;
    int lane_0;
    int feature_0;
    bool has_features_0;
};
void Worker_load_queries_0(const Worker_0 thread* this_3, KernelContext_0 thread* kernelContext_2)
{
    AttentionArgs_0 device* _S31 = this_3->args_1;
    int _S32 = (&this_3->args_1->keys_0)->blocks_0 * int(4);
    threadgroup_barrier(mem_flags::mem_threadgroup);
    int q_0 = this_3->warp_0;
    for(;;)
    {
        if(q_0 < ((&this_3->tile_1)->count_0))
        {
        }
        else
        {
            break;
        }
        packed_uint4 device* _S33 = (packed_uint4 device*)((ulong)((&_S31->queries_1)->data_0));
        int _S34 = (&this_3->tile_1)->first_row_0;
        int _S35 = Tile_token_0(&this_3->tile_1, q_0);
        int _S36 = (_S34 + _S35) * (&_S31->queries_1)->heads_2;
        int _S37 = Tile_head_0(&this_3->tile_1, q_0);
        packed_uint4 device* _S38 = _S33 + (_S36 + _S37) * _S32;
        int octet_0 = this_3->lane_0;
        for(;;)
        {
            if(octet_0 < _S32)
            {
            }
            else
            {
                break;
            }
            (*kernelContext_2->queries_0)[q_0][octet_0] = uint4(*(_S38 + octet_0)) ;
            octet_0 = octet_0 + int(64);
        }
        q_0 = q_0 + int(4);
    }
    threadgroup_barrier(mem_flags::mem_threadgroup);
    return;
}
struct CachedHead_0
{
    ulong start_0;
    int blocks_1;
    bool bytes_1;
    bool is_keys_0;
};
CachedHead_0 CachedHead_x24init_0(CacheArgs_0 device* cache_0, bool keys_1, ulong page_0, int head_0)
{
    thread CachedHead_0 _S39;
    (&_S39)->start_0 = page_0 + ulong(cache_0->offset_0 + long(head_0 * cache_0->head_bytes_0));
    (&_S39)->blocks_1 = cache_0->blocks_0;
    (&_S39)->bytes_1 = cache_0->bytes_0;
    (&_S39)->is_keys_0 = keys_1;
    return _S39;
}
ulong CachedHead_octet_at_0(const CachedHead_0 thread* this_4, int position_4, int octet_1)
{
    int index_2;
    if(this_4->is_keys_0)
    {
        index_2 = octet_1 * int(64) + position_4;
    }
    else
    {
        index_2 = position_4 * this_4->blocks_1 * int(4) + octet_1;
    }
    ulong _S40 = this_4->start_0;
    int _S41;
    if(this_4->bytes_1)
    {
        _S41 = int(8);
    }
    else
    {
        _S41 = int(16);
    }
    return _S40 + ulong(index_2 * _S41);
}
int4 from_bytes_0(uint word_0)
{
    return int4(int(word_0 << 24U), int(word_0 << 16U), int(word_0 << 8U), int(word_0)) >> (uint4(24U) );
}
ushort device* CachedHead_scale_at_0(const CachedHead_0 thread* this_5, int position_5, int octet_2)
{
    return (ushort device*)(this_5->start_0 + ulong(this_5->blocks_1 * int(32) * int(64))) + (octet_2 / int(4) * int(64) + position_5);
}
float2 from_halves_0(uint word_1)
{
    return f16tof32_0(uint2(word_1 & 65535U, word_1 >> 16U));
}
float CachedHead_scale_0(const CachedHead_0 thread* this_6, int position_6, int octet_3)
{
    ushort device* _S42 = CachedHead_scale_at_0(this_6, position_6, octet_3);
    return from_halves_0(uint(*_S42)).x;
}
void CachedHead_load_octet_0(const CachedHead_0 thread* this_7, int position_7, int octet_4, float4 thread* early_0, float4 thread* late_0)
{
    if(this_7->bytes_1)
    {
        ulong _S43 = CachedHead_octet_at_0(this_7, position_7, octet_4);
        uint2 codes_0 = ((*(uint2 device*)((_S43))));
        float4 _S44 = float4(from_bytes_0(codes_0.x));
        float _S45 = CachedHead_scale_0(this_7, position_7, octet_4);
        *early_0 = _S44 * float4(_S45) ;
        float4 _S46 = float4(from_bytes_0(codes_0.y));
        float _S47 = CachedHead_scale_0(this_7, position_7, octet_4);
        *late_0 = _S46 * float4(_S47) ;
    }
    else
    {
        ulong _S48 = CachedHead_octet_at_0(this_7, position_7, octet_4);
        uint4 halves_1 = ((*(uint4 device*)((_S48))));
        *early_0 = float4(from_halves_0(halves_1.x), from_halves_0(halves_1.y));
        *late_0 = float4(from_halves_0(halves_1.z), from_halves_0(halves_1.w));
    }
    return;
}
int Worker_query_0(const Worker_0 thread* this_8, int own_0)
{
    return this_8->warp_0 + own_0 * int(4);
}
float4 Worker_scores_of_0(const Worker_0 thread* this_9, const CachedHead_0 thread* keys_2, KernelContext_0 thread* kernelContext_3)
{
    thread float4 scores_0 = float4(int4(int(0)) );
    int octet_5 = int(0);
    for(;;)
    {
        if(octet_5 < (keys_2->blocks_1 * int(4)))
        {
        }
        else
        {
            break;
        }
        thread array<float4, int(2)> key_0;
        CachedHead_load_octet_0(keys_2, this_9->lane_0, octet_5, &key_0[int(0)], &key_0[int(1)]);
        int own_1 = int(0);
        for(;;)
        {
            if(own_1 < int(4))
            {
            }
            else
            {
                break;
            }
            int _S49 = Worker_query_0(this_9, own_1);
            if(_S49 < ((&this_9->tile_1)->count_0))
            {
                uint4 _S50 = (*kernelContext_3->queries_0)[_S49][octet_5];
                int i_1 = int(0);
                for(;;)
                {
                    if(i_1 < int(4))
                    {
                    }
                    else
                    {
                        break;
                    }
                    float2 pair_0 = from_halves_0(_S50[i_1]);
                    int _S51 = i_1 % int(2) * int(2);
                    scores_0[own_1] = fma(pair_0.y, key_0[i_1 / int(2)][_S51 + int(1)], fma(pair_0.x, key_0[i_1 / int(2)][_S51], scores_0[own_1]));
                    i_1 = i_1 + int(1);
                }
            }
            own_1 = own_1 + int(1);
        }
        octet_5 = octet_5 + int(1);
    }
    return scores_0;
}
float sigmoid_0(float x_0)
{
    float _S52;
    if(x_0 < -80.0f)
    {
        _S52 = -80.0f;
    }
    else
    {
        _S52 = x_0;
    }
    return 1.0f / (1.0f + exp2(-1.4426950216293335f * _S52));
}
float soft_cap_0(float x_1, float limit_0)
{
    return limit_0 * (2.0f * sigmoid_0(2.0f * x_1 / limit_0) - 1.0f);
}
float fade_0(float score_0, float top_0)
{
    float _S53;
    if(score_0 == top_0)
    {
        _S53 = 1.0f;
    }
    else
    {
        float _S54 = score_0 - top_0;
        if(_S54 < -120.0f)
        {
            _S53 = 0.0f;
        }
        else
        {
            _S53 = exp2(_S54);
        }
    }
    return _S53;
}
void Worker_weigh_0(const Worker_0 thread* this_10, float4 scores_1, int position_8, array<Partial_0, int(4)> thread* split_2, KernelContext_0 thread* kernelContext_4)
{
    thread float4 _S55 = scores_1;
    int own_2 = int(0);
    for(;;)
    {
        if(own_2 < int(4))
        {
        }
        else
        {
            break;
        }
        int _S56 = Worker_query_0(this_10, own_2);
        int _S57 = Tile_position_0(&this_10->tile_1, _S56);
        AttentionArgs_0 device* _S58 = this_10->args_1;
        if((this_10->args_1->score_cap_0) != 0.0f)
        {
            _S55[own_2] = soft_cap_0(_S55[own_2], this_10->args_1->score_cap_0 * 1.4426950216293335f);
        }
        bool _S59;
        if(position_8 > _S57)
        {
            _S59 = true;
        }
        else
        {
            _S59 = position_8 < (first_visible_0(_S57, _S58->window_1));
        }
        if(_S59)
        {
            _S55[own_2] = -3.00000000549775576e+38f;
        }
        float top_1 = simd_max(_S55[own_2]);
        if((kernelContext_4->_S1) == 0U)
        {
            uint _S60 = uint(this_10->lane_0) / kernelContext_4->_S2;
            (*kernelContext_4->subgroup_tops_0)[_S56][_S60] = top_1;
        }
        own_2 = own_2 + int(1);
    }
    threadgroup_barrier(mem_flags::mem_threadgroup);
    own_2 = int(0);
    for(;;)
    {
        if(own_2 < int(4))
        {
        }
        else
        {
            break;
        }
        float top_2 = (&(*split_2)[own_2])->largest_0;
        int i_2 = int(0);
        for(;;)
        {
            uint _S61 = uint(i_2);
            uint _S62 = 64U / kernelContext_4->_S2;
            if(_S61 < _S62)
            {
            }
            else
            {
                break;
            }
            int _S63 = Worker_query_0(this_10, own_2);
            float _S64 = max(top_2, (*kernelContext_4->subgroup_tops_0)[_S63][i_2]);
            int i_3 = i_2 + int(1);
            top_2 = _S64;
            i_2 = i_3;
        }
        int _S65 = Worker_query_0(this_10, own_2);
        float _S66;
        if((_S55[own_2]) == -3.00000000549775576e+38f)
        {
            _S66 = 0.0f;
        }
        else
        {
            _S66 = fade_0(_S55[own_2], top_2);
        }
        (*kernelContext_4->weights_0)[_S65][this_10->lane_0] = _S66;
        float factor_0 = fade_0((&(*split_2)[own_2])->largest_0, top_2);
        (*split_2)[own_2] = Partial_x24init_0(top_2, (&(*split_2)[own_2])->total_1 * factor_0, (&(*split_2)[own_2])->sums_0 * float2(factor_0) );
        own_2 = own_2 + int(1);
    }
    threadgroup_barrier(mem_flags::mem_threadgroup);
    return;
}
uint load_word_0(ulong address_0)
{
    return *(uint device*)address_0;
}
float2 CachedHead_load_pair_0(const CachedHead_0 thread* this_11, int position_9, int feature_1)
{
    ulong _S67 = CachedHead_octet_at_0(this_11, position_9, feature_1 / int(8));
    if(!this_11->bytes_1)
    {
        return from_halves_0(load_word_0(_S67 + ulong(feature_1 % int(8) * int(2))));
    }
    float2 _S68 = float2(from_bytes_0(uint(*(ushort device*)(_S67 + ulong(feature_1 % int(8))))).xy);
    float _S69 = CachedHead_scale_0(this_11, position_9, feature_1 / int(8));
    return _S68 * float2(_S69) ;
}
void Worker_add_split_0(const Worker_0 thread* this_12, int index_3, array<Partial_0, int(4)> thread* split_3, KernelContext_0 thread* kernelContext_5)
{
    int _S70 = (&this_12->tile_1)->count_0;
    int _S71 = Tile_position_0(&this_12->tile_1, (&this_12->tile_1)->count_0 - int(1));
    int _S72 = min((index_3 + int(1)) * int(8), _S71 / int(64) + int(1));
    AttentionArgs_0 device* _S73 = this_12->args_1;
    bool _S74 = (&this_12->args_1->keys_0)->latent_0;
    int _S75 = index_3 * int(8);
    int _S76 = Tile_position_0(&this_12->tile_1, int(0));
    int page_1 = max(_S75, first_visible_0(_S76, this_12->args_1->window_1) / int(64));
    for(;;)
    {
        if(page_1 < _S72)
        {
        }
        else
        {
            break;
        }
        ulong device* _S77 = _S73->batch_0->pages_0 + ((&this_12->tile_1)->table_0 + page_1);
        ulong address_1 = *_S77;
        int _S78 = page_1 * int(64);
        int _S79 = min(_S71 + int(1) - _S78, int(64));
        int _S80 = (&this_12->tile_1)->cache_head_0;
        CachedHead_0 keys_3 = CachedHead_x24init_0(&this_12->args_1->keys_0, true, *_S77, (&this_12->tile_1)->cache_head_0);
        int _S81 = this_12->lane_0;
        bool _S82;
        if((this_12->lane_0) < _S79)
        {
            _S82 = (this_12->warp_0) < _S70;
        }
        else
        {
            _S82 = false;
        }
        float4 _S83;
        if(_S82)
        {
            thread CachedHead_0 _S84 = keys_3;
            float4 _S85 = Worker_scores_of_0(this_12, &_S84, kernelContext_5);
            _S83 = _S85;
        }
        else
        {
            _S83 = float4(int4(int(0)) );
        }
        Worker_weigh_0(this_12, _S83, _S78 + _S81, split_3, kernelContext_5);
        CacheArgs_0 device* _S86;
        if(_S74)
        {
            _S86 = &this_12->args_1->keys_0;
        }
        else
        {
            _S86 = &_S73->values_0;
        }
        CachedHead_0 _S87 = CachedHead_x24init_0(_S86, _S74, address_1, _S80);
        int position_10 = int(0);
        for(;;)
        {
            bool _S88;
            if(this_12->has_features_0)
            {
                _S88 = (this_12->warp_0) < _S70;
            }
            else
            {
                _S88 = false;
            }
            int _S89;
            if(_S88)
            {
                _S89 = _S79;
            }
            else
            {
                _S89 = int(0);
            }
            if(position_10 < _S89)
            {
            }
            else
            {
                break;
            }
            thread CachedHead_0 _S90 = _S87;
            float2 _S91 = CachedHead_load_pair_0(&_S90, position_10, this_12->feature_0);
            int own_3 = int(0);
            for(;;)
            {
                if(own_3 < int(4))
                {
                }
                else
                {
                    break;
                }
                int _S92 = Worker_query_0(this_12, own_3);
                float weight_0 = (*kernelContext_5->weights_0)[_S92][position_10];
                (&(*split_3)[own_3])->total_1 = (&(*split_3)[own_3])->total_1 + (*kernelContext_5->weights_0)[_S92][position_10];
                (&(*split_3)[own_3])->sums_0 = fma(float2(weight_0) , _S91, (&(*split_3)[own_3])->sums_0);
                own_3 = own_3 + int(1);
            }
            position_10 = position_10 + int(1);
        }
        page_1 = page_1 + int(1);
    }
    return;
}
float device* Worker_partial_of_0(const Worker_0 thread* this_13, int entry_0, int query_3, int slice_1, KernelContext_0 thread* kernelContext_6)
{
    int _S93 = entry_0 * (&this_13->args_1->queries_1)->heads_2;
    int _S94 = Tile_head_0(&this_13->tile_1, query_3);
    return this_13->args_1->partial_0 + long((_S93 + _S94) * kernelContext_6->constants_0->grid_z_0 + slice_1) * long(kernelContext_6->constants_0->slice_0 + int(4));
}
void Partial_merge_0(Partial_0 thread* this_14, const Partial_0 thread* later_0)
{
    float _S95 = max(this_14->largest_0, later_0->largest_0);
    float _S96 = fade_0(this_14->largest_0, _S95);
    float _S97 = fade_0(later_0->largest_0, _S95);
    this_14->largest_0 = _S95;
    this_14->total_1 = this_14->total_1 * _S96 + later_0->total_1 * _S97;
    this_14->sums_0 = this_14->sums_0 * float2(_S96)  + later_0->sums_0 * float2(_S97) ;
    return;
}
float device* row_of_0(const Rows_0 thread* rows_2, int row_1)
{
    return rows_2->data_1 + long(row_1) * rows_2->stride_0;
}
void Worker_finish_0(const Worker_0 thread* this_15, int query_4, const Partial_0 thread* merged_0, KernelContext_0 thread* kernelContext_7)
{
    thread Partial_0 all_0 = *merged_0;
    int _S98 = Tile_head_0(&this_15->tile_1, query_4);
    AttentionArgs_0 device* _S99 = this_15->args_1;
    if((this_15->args_1->sinks_0) != nullptr)
    {
        float _S100 = or_else_0(this_15->args_1->sinks_0, _S98, 0.0f, kernelContext_7);
        thread Partial_0 _S101 = Partial_x24init_0(_S100 * 1.4426950216293335f, 1.0f, float2(int2(int(0)) ));
        Partial_merge_0(&all_0, &_S101);
    }
    Rows_0 _S102 = (&_S99->out_0)->rows_1;
    int _S103 = (&this_15->tile_1)->first_row_0;
    int _S104 = Tile_token_0(&this_15->tile_1, query_4);
    int _S105 = _S103 + _S104;
    thread Rows_0 _S106 = _S102;
    float device* _S107 = row_of_0(&_S106, _S105);
    int _S108 = this_15->feature_0;
    float device* place_0 = _S107 + (_S98 * (&_S99->values_0)->width_0 + this_15->feature_0);
    *(place_0 + int(0)) = (&all_0)->sums_0.x / (&all_0)->total_1;
    if((_S108 + int(1)) < ((&_S99->values_0)->width_0))
    {
        *(place_0 + int(1)) = (&all_0)->sums_0.y / (&all_0)->total_1;
    }
    return;
}
[[kernel]] void main_0(uint3 sv_groupthreadid_0 [[thread_position_in_threadgroup]], uint3 block_1 [[threadgroup_position_in_grid]], uint _builtinWaveLaneIndex_0 [[thread_index_in_simdgroup]], uint _builtinWaveLaneCount_0 [[threads_per_simdgroup]], Constants_0 constant* constants_1 [[buffer(0)]])
{
    thread KernelContext_0 kernelContext_8;
    (&kernelContext_8)->constants_0 = constants_1;
    threadgroup array<array<uint4, int(80)>, int(16)> queries_2;
    (&kernelContext_8)->queries_0 = &queries_2;
    threadgroup array<array<float, int(16)>, int(16)> subgroup_tops_1;
    (&kernelContext_8)->subgroup_tops_0 = &subgroup_tops_1;
    threadgroup array<array<float, int(64)>, int(16)> weights_1;
    (&kernelContext_8)->weights_0 = &weights_1;
    uint sv_groupindex_0 = (sv_groupthreadid_0[int(2)] + sv_groupthreadid_0[int(1)]) * 256U + sv_groupthreadid_0[int(0)];
    int3 block_2 = int3(block_1);
    (&kernelContext_8)->_S1 = _builtinWaveLaneIndex_0;
    (&kernelContext_8)->_S2 = _builtinWaveLaneCount_0;
    thread Worker_0 worker_0;
    (&worker_0)->args_1 = (AttentionArgs_0 device*)constants_1->arguments_0;
    (&worker_0)->warp_0 = sv_groupindex_0 / int(64);
    int _S109 = sv_groupindex_0 % int(64);
    (&worker_0)->lane_0 = _S109;
    int in_slice_0 = int(2) * _S109;
    int _S110 = block_2.z;
    (&worker_0)->feature_0 = _S110 * constants_1->slice_0 + in_slice_0;
    bool _S111;
    if(in_slice_0 < (constants_1->slice_0))
    {
        _S111 = ((&worker_0)->feature_0) < ((&(&worker_0)->args_1->values_0)->width_0);
    }
    else
    {
        _S111 = false;
    }
    (&worker_0)->has_features_0 = _S111;
    thread int2 splits_2;
    int index_4 = block_2.x;
    for(;;)
    {
        bool _S112 = find_work_0((&worker_0)->args_1, block_2, index_4, &(&worker_0)->tile_1, &splits_2, &kernelContext_8);
        if(_S112)
        {
        }
        else
        {
            break;
        }
        Partial_0 _S113 = Partial_x24init_0(-3.00000000549775576e+38f, 0.0f, float2(int2(int(0)) ));
        thread array<Partial_0, int(4)> all_1;
        all_1[int(0)] = _S113;
        all_1[int(1)] = _S113;
        all_1[int(2)] = _S113;
        all_1[int(3)] = _S113;
        if(((&kernelContext_8)->constants_0->variant_0) != int(2))
        {
            thread Worker_0 _S114 = worker_0;
            Worker_load_queries_0(&_S114, &kernelContext_8);
        }
        int split_4 = splits_2.x;
        for(;;)
        {
            if(split_4 <= (splits_2.y))
            {
            }
            else
            {
                break;
            }
            thread array<Partial_0, int(4)> later_1;
            later_1[int(0)] = _S113;
            later_1[int(1)] = _S113;
            later_1[int(2)] = _S113;
            later_1[int(3)] = _S113;
            if(((&kernelContext_8)->constants_0->variant_0) != int(2))
            {
                thread Worker_0 _S115 = worker_0;
                Worker_add_split_0(&_S115, split_4, &later_1, &kernelContext_8);
            }
            int own_4 = int(0);
            for(;;)
            {
                if(own_4 < int(4))
                {
                }
                else
                {
                    break;
                }
                if((&worker_0)->has_features_0)
                {
                    thread Worker_0 _S116 = worker_0;
                    int _S117 = Worker_query_0(&_S116, own_4);
                    _S111 = _S117 < ((&(&worker_0)->tile_1)->count_0);
                }
                else
                {
                    _S111 = false;
                }
                if(_S111)
                {
                    if(((&kernelContext_8)->constants_0->variant_0) == int(2))
                    {
                        int _S118 = index_4 + split_4;
                        thread Worker_0 _S119 = worker_0;
                        int _S120 = Worker_query_0(&_S119, own_4);
                        thread Worker_0 _S121 = worker_0;
                        float device* _S122 = Worker_partial_of_0(&_S121, _S118, _S120, _S110, &kernelContext_8);
                        later_1[own_4] = Partial_x24init_0(*(_S122 + constants_1->slice_0), *(_S122 + (constants_1->slice_0 + int(1))), float2(*(_S122 + in_slice_0), *(_S122 + (in_slice_0 + int(1)))));
                    }
                    if(((&kernelContext_8)->constants_0->variant_0) == int(1))
                    {
                        thread Worker_0 _S123 = worker_0;
                        int _S124 = Worker_query_0(&_S123, own_4);
                        thread Worker_0 _S125 = worker_0;
                        float device* _S126 = Worker_partial_of_0(&_S125, index_4, _S124, _S110, &kernelContext_8);
                        *(packed_float2 device*)((ulong)(_S126 + in_slice_0)) = packed_float2((&later_1[own_4])->sums_0) ;
                        if(in_slice_0 == int(0))
                        {
                            *(packed_float2 device*)((ulong)(_S126 + constants_1->slice_0)) = packed_float2(float2((&later_1[own_4])->largest_0, (&later_1[own_4])->total_1)) ;
                        }
                    }
                    else
                    {
                        thread Partial_0 _S127 = later_1[own_4];
                        Partial_merge_0(&all_1[own_4], &_S127);
                        if(split_4 == (splits_2.y))
                        {
                            thread Worker_0 _S128 = worker_0;
                            int _S129 = Worker_query_0(&_S128, own_4);
                            thread Worker_0 _S130 = worker_0;
                            thread Partial_0 _S131 = all_1[own_4];
                            Worker_finish_0(&_S130, _S129, &_S131, &kernelContext_8);
                        }
                    }
                }
                own_4 = own_4 + int(1);
            }
            split_4 = split_4 + int(1);
        }
        index_4 = index_4 + (&kernelContext_8)->constants_0->grid_x_0;
    }
    return;
}
